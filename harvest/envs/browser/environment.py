"""MiniWoB++ as an environment. A task is `<family>-<seed>`, and its family is its domain."""

import base64
import contextlib
import importlib.metadata
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaft.actions import ActionKind, parse_actions
from harvest.envs.browser.chromium import ARGUMENTS, chromium_version, find_chromium, pages_folder
from harvest.envs.browser.input import InputDevices, objection
from harvest.envs.options import validate_options
from harvest.errors import InfrastructureError, InputError
from harvest.records import Element, Observation, StepResult, Task, digest
from harvest_core.records import FrozenModel

if TYPE_CHECKING:
    from playwright.sync_api import CDPSession, Page

WIDTH, HEIGHT = 320, 240  # tasks fill 160 by 210, but dialogs need more room to place themselves
START = (Path(__file__).parent / "start.js").read_text(encoding="utf-8")
OBSERVE = (Path(__file__).parent / "observe.js").read_text(encoding="utf-8")


class BrowserEnvironment:
    _page: "Page"
    _devtools: "CDPSession"
    _devices: InputDevices

    def __init__(self, options: Mapping[str, Any]) -> None:
        validate_options(FrozenModel, options, "[environment.options]")
        self._running: contextlib.ExitStack | None = None
        self._instruction = ""
        self._gave_up = False

    def fingerprint(self) -> str:
        pages_folder()
        return (
            f"miniwob {importlib.metadata.version('miniwob')}; {chromium_version()}; {digest(START, OBSERVE)}"
        )

    def describe_actions(self) -> str:
        return (
            'An action is WAIT, DONE, FAIL, or pyautogui calls with literal arguments, joined by ";": '
            "clicks, moves, drags, `scroll`, `write`, `press`, `hotkey`, `keyDown`, `keyUp`, `mouseDown` and "
            "`mouseUp`, and `time.sleep` for a few seconds. They become real mouse and keyboard events. Any "
            "other code is refused. The page itself may end the run, as when a form is submitted."
        )

    def load_task(self, domain: str, task_id: str) -> Task:
        page, seed = pages_folder() / f"{domain}.html", task_id.removeprefix(f"{domain}-")
        if not page.is_file() or not seed.isdecimal():
            raise InputError(
                f"No browser task {task_id!r} in the domain {domain!r}. A domain is a MiniWoB++ family "
                "and a task is the family and a number, such as click-button-17."
            )
        content = digest(page.read_text(encoding="utf-8"), seed)
        return Task(task_id, domain, content, spec={"seed": seed})

    def reset(self, task: Task) -> Observation:
        if self._running is not None and self._devices.left_traces:
            self.close()
        with self._reporting_faults():
            if self._running is None:
                self._launch()
            self._page.mouse.move(0, 0)
            self._page.goto((pages_folder() / f"{task.domain}.html").as_uri())
            self._instruction = self._page.evaluate(START, task.spec["seed"])
            self._devices, self._gave_up = InputDevices(self._page), False
            return self._observe().observation

    def step(self, action: str) -> StepResult:
        actions = parse_actions(action)
        kinds = {action.kind for action in actions}
        with self._reporting_faults():
            if refusal := objection(actions):
                return StepResult(self._observe().observation, refusal=refusal)
            for typed in actions:
                self._devices.perform(typed)
            result = self._observe()
        self._gave_up = ActionKind.fail in kinds
        return StepResult(result.observation, result.done or self._gave_up or ActionKind.done in kinds)

    def evaluate(self) -> float:
        # MiniWoB++ gives partial rewards to wrong answers, such as all boxes right but one.
        with self._reporting_faults():
            return float(not self._gave_up and self._page.evaluate("WOB_RAW_REWARD_GLOBAL") >= 1)

    def close(self) -> None:
        running, self._running = self._running, None
        if running is not None:
            with contextlib.suppress(Exception):  # a crashed browser cannot be closed politely
                running.close()

    def _launch(self) -> None:
        from playwright.sync_api import sync_playwright

        executable = find_chromium()
        self._running = contextlib.ExitStack()
        playwright = self._running.enter_context(sync_playwright())
        browser = playwright.chromium.launch(executable_path=executable, args=ARGUMENTS)
        self._running.callback(browser.close)
        context = browser.new_context(
            viewport={"width": WIDTH, "height": HEIGHT}, offline=True, locale="en-US", timezone_id="UTC"
        )
        self._page = context.new_page()
        self._devtools = context.new_cdp_session(self._page)

    def _observe(self) -> StepResult:
        shot = self._devtools.send("Page.captureScreenshot", {"format": "png", "optimizeForSpeed": True})
        state = json.loads(self._page.evaluate(OBSERVE))
        elements = tuple(Element(**element) for element in state["elements"])
        return StepResult(
            Observation(self._instruction, base64.b64decode(shot["data"]), elements), state["done"]
        )

    @contextlib.contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        from playwright.sync_api import Error

        try:
            yield
        except Error as error:
            self.close()
            raise InfrastructureError(f"The browser failed: {error.message.splitlines()[0]}") from error
