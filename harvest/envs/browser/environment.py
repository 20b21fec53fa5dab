"""MiniWoB++ as an environment."""

import contextlib
import importlib.metadata
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gaft import ActionKind, parse_actions
from harvest.envs import validate_options
from harvest.envs.browser import chromium
from harvest.envs.browser.input import InputDevices, refusal_reason
from harvest.errors import InfrastructureError, InputError
from harvest.records import Element, Observation, StepResult, Task, digest
from harvest_core.records import FrozenModel

WIDTH, HEIGHT = 320, 240  # tasks fill 160 by 210, but dialogs need more room to place themselves
START = (Path(__file__).parent / "start.js").read_text(encoding="utf-8")
OBSERVE = (Path(__file__).parent / "observe.js").read_text(encoding="utf-8")
# Loading the page is most of a short episode. A frame that is kept, and scripts that are not streamed and so
# come from V8's cache, make it a third cheaper. This list of features replaces Playwright's own.
ARGUMENTS = (
    *chromium.ARGUMENTS,
    *chromium.host_allowlist_flags([]),
    "--disable-features=RenderDocument,PaintHolding,AvoidUnnecessaryBeforeUnloadCheckSync,MediaRouter",
    "--js-flags=--no-script-streaming",
)


class BrowserEnvironment:
    """Runs MiniWoB++ pages in Chromium. A task's id is `<family>-<seed>`, and its domain is its family."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        validate_options(FrozenModel, options)
        self._running, self._needs_launch = contextlib.ExitStack(), True

    def fingerprint(self) -> str:
        chromium.miniwob_folder()
        version = importlib.metadata.version("miniwob")
        return f"miniwob {version}; {chromium.chromium_version()}; {digest(START, OBSERVE)}"

    def describe_actions(self) -> str:
        return (
            'An action is WAIT, DONE, FAIL, or pyautogui calls with literal arguments, joined by ";": '
            "clicks, moves, drags, `scroll`, `write`, `press`, `hotkey`, `keyDown`, `keyUp`, `mouseDown` and "
            "`mouseUp`, and `time.sleep` for a few seconds. They become real mouse and keyboard events. Any "
            "other code is refused. The page itself may end the run, as when a form is submitted."
        )

    def load_task(self, domain: str, task_id: str) -> Task:
        page, seed = chromium.miniwob_folder() / f"{domain}.html", task_id.removeprefix(f"{domain}-")
        if not page.is_file() or not seed.isdecimal():
            raise InputError(
                f"No browser task {task_id!r} in the domain {domain!r}. A domain is a MiniWoB++ family "
                "and a task is the family and a number, such as click-button-17."
            )
        return Task(task_id, domain, digest(page.read_text(encoding="utf-8"), seed), spec={"seed": seed})

    def reset(self, task: Task) -> Observation:
        with self._browser_errors_as_faults():
            if self._needs_launch or self._devices.outlives_reload:
                self.close()
                browser = chromium.launch_chromium(self._running, ARGUMENTS)
                context = browser.new_context(offline=True, **chromium.context_settings(WIDTH, HEIGHT))
                self._page = context.new_page()
                self._devtools, self._needs_launch = context.new_cdp_session(self._page), False
            self._page.mouse.move(0, 0)
            self._page.goto((chromium.miniwob_folder() / f"{task.domain}.html").as_uri())
            self._instruction = self._run_javascript(f"({START})({json.dumps(task.spec['seed'])})")
            self._devices: InputDevices = InputDevices(self._page)
            self._gave_up = False
            return self._observe().observation

    def step(self, action: str) -> StepResult:
        actions = parse_actions(action)
        kinds = {action.kind for action in actions}
        with self._browser_errors_as_faults():
            if refusal := refusal_reason(actions):
                return StepResult(self._observe().observation, refusal=refusal)
            for typed in actions:
                self._devices.perform(typed)
            result = self._observe()
        self._gave_up = ActionKind.fail in kinds
        return StepResult(result.observation, result.done or self._gave_up or ActionKind.done in kinds)

    def evaluate(self) -> float:
        # MiniWoB++ gives partial rewards to wrong answers, such as all boxes right but one.
        with self._browser_errors_as_faults():
            return float(not self._gave_up and self._run_javascript("WOB_RAW_REWARD_GLOBAL") >= 1)

    def close(self) -> None:
        self._needs_launch = True
        self._running.close()

    def _observe(self) -> StepResult:
        screenshot = chromium.capture_screenshot(self._devtools)
        state = json.loads(self._run_javascript(f"({OBSERVE})()"))
        elements = tuple(Element(**element) for element in state["elements"])
        return StepResult(Observation(self._instruction, screenshot, elements), state["done"])

    def _run_javascript(self, expression: str) -> Any:
        """Return an expression's value. `Page.evaluate` would first load its own script into each page."""
        from playwright.sync_api import Error

        request = {"expression": expression, "awaitPromise": True, "returnByValue": True}
        answer = self._devtools.send("Runtime.evaluate", request)
        if "exceptionDetails" in answer:
            raise Error(answer["result"].get("description") or answer["exceptionDetails"]["text"])
        return answer["result"].get("value")

    @contextlib.contextmanager
    def _browser_errors_as_faults(self) -> Iterator[None]:
        from playwright.sync_api import Error

        try:
            yield
        except Error as error:
            self.close()
            raise InfrastructureError(f"The browser failed: {error.message.splitlines()[0]}") from error
