"""BrowserGym as an environment. It stays in a bridge process, since its Playwright conflicts with ours."""

import base64
import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from harvest.envs.browser.chromium import chromium_version, find_chromium, pages_folder
from harvest.envs.browsergym.actions import DESCRIPTION, ENDINGS, read_calls
from harvest.envs.browsergym.tree import elements_in
from harvest.envs.options import validate_options
from harvest.envs.rpc import RpcProcess
from harvest.envs.web.hosts import Host, chromium_arguments
from harvest.errors import InfrastructureError, InputError, MissingExtraError
from harvest.records import Observation, StepResult, Task, digest
from harvest.validation import closest_match
from harvest_core.records import FrozenModel

BRIDGE = Path(__file__).parent / "bridge.py"
ANSWER_SECONDS = 300
CLOSING_SECONDS = 30
MAX_REFUSAL_CHARACTERS = 1000
_TASK_ID = re.compile(r"(?P<name>.+?)(@(?P<seed>\d{1,9}))?")
_OUR_PYTHON = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")


class BrowserGymOptions(FrozenModel):
    python: Path
    modules: tuple[str, ...] = ()
    hosts: tuple[Host, ...] = ()
    variables: dict[str, str] = Field(default_factory=dict)
    pause_seconds: float = Field(default=0.5, ge=0, le=600)


class BrowserGymEnvironment:
    PATH_OPTIONS = ("python",)

    def __init__(self, options: Mapping[str, Any], folder: Path = Path()) -> None:
        self._options, self._folder = (
            validate_options(BrowserGymOptions, options, "[environment.options]"),
            folder,
        )
        self._bridge: RpcProcess | None = None
        self._versions = ""
        self._names: dict[str, list[str]] = {}
        self._samples: dict[str, Task] = {}
        """A loaded task of each benchmark."""

    def fingerprint(self) -> str:
        if not self._versions:
            self._open_bridge().close(CLOSING_SECONDS)
        return f"{self._versions}; {chromium_version()}"

    def describe_actions(self) -> str:
        return DESCRIPTION

    def load_task(self, domain: str, task_id: str) -> Task:
        parts = _TASK_ID.fullmatch(task_id)
        name, seed = (parts["name"], int(parts["seed"] or 0)) if parts else (task_id, 0)
        if (benchmark := name.partition(".")[0]) not in self._names:
            with self._checking(f"The tasks of {benchmark} cannot be loaded") as bridge:
                self._names[benchmark] = bridge.call("registered", ANSWER_SECONDS, benchmark=benchmark)
        if name not in self._names[benchmark]:
            near = closest_match(name, self._names[benchmark], 0.85)
            raise InputError(
                f"BrowserGym has no task {name}.{f' The nearest is {near}.' if near else ''} An id is like "
                "miniwob.click-button or miniwob.click-button@3. Correct the suite, install the benchmark's "
                "package, or list the module that registers the task in [environment.options] modules."
            )
        spec = {"name": name, "seed": seed}
        task = Task(task_id, domain, digest(spec), spec=spec)
        self._samples.setdefault(benchmark, task)
        return task

    def preflight(self, workers: int) -> None:
        """Start Chromium, and set up one task of each benchmark that has been loaded."""
        with self._checking("BrowserGym cannot start Chromium") as bridge:
            bridge.call("launch", ANSWER_SECONDS)
        for task in self._samples.values():
            with self._checking(f"{task.id} cannot be set up") as bridge:
                bridge.call("reset", ANSWER_SECONDS, **task.spec, pause=0)

    def reset(self, task: Task) -> Observation:
        self._bridge = self._bridge or self._open_bridge()
        self._reward, self._over, self._gave_up = 0.0, False, False
        self._last = _observation(self._ask("reset", **task.spec, pause=self._options.pause_seconds))
        return self._last

    def step(self, action: str) -> StepResult:
        if (action := action.strip()) in ("DONE", "FAIL"):
            self._gave_up = action == "FAIL"  # BrowserGym is told with the answer, in `evaluate`
            return StepResult(self._last, done=True)
        try:
            calls = ["noop()"] if action == "WAIT" else read_calls(action)
        except ValueError as error:
            raw = self._last.extra["browsergym"] | {"last_action": action, "last_action_error": str(error)}
            return StepResult(replace(self._last, extra={"browsergym": raw}), refusal=str(error))
        for call in calls:
            if (refusal := self._send(call)) or self._over:
                return StepResult(self._last, self._over, refusal)
        return StepResult(self._last)

    def evaluate(self, answer: str | None = None) -> float:
        """The sum of the episode's rewards, kept between 0 and 1."""
        if self._gave_up and not self._over:
            self._send(f"report_infeasible({answer or 'N/A'!r})")
        elif answer and not self._over:
            self._send(f"send_msg_to_user({answer!r})")
        return min(1.0, max(0.0, self._reward))

    def close(self) -> None:
        bridge, self._bridge = self._bridge, None
        if bridge is not None:
            bridge.close(CLOSING_SECONDS)

    def _send(self, call: str) -> str | None:
        """Carry out one call, and return its error, if any."""
        seen = self._ask("step", action=call)
        error: str = seen["raw"]["last_action_error"]
        self._last, self._reward = _observation(seen), self._reward + seen["reward"]
        self._over = seen["done"] or (not error and call.partition("(")[0] in ENDINGS)
        return error[:MAX_REFUSAL_CHARACTERS] or None

    def _open_bridge(self) -> RpcProcess:
        python, options = self._options.python.absolute(), self._options
        # Benchmarks read their sites' addresses and keys there. No code of a harness runs in this process.
        variables = {name: value for name, value in os.environ.items() if name not in _OUR_PYTHON}
        with contextlib.suppress(MissingExtraError):
            variables.setdefault("MINIWOB_URL", f"{pages_folder().as_uri()}/")
        browser = {"chromium": find_chromium(), "arguments": chromium_arguments(options.hosts)}
        try:
            bridge = RpcProcess(
                "BrowserGym", [str(python), str(BRIDGE)], self._folder, variables | options.variables
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot run {python}: {error}. Correct [environment.options] python."
            ) from error
        try:
            self._versions = bridge.call("start", ANSWER_SECONDS, modules=options.modules, **browser)
        except InfrastructureError as error:
            bridge.close()
            raise InputError(
                f"{error}\nInstall browsergym-core and the benchmark's package for {python}, or correct "
                "[environment.options] python or modules."
            ) from error
        return bridge

    @contextlib.contextmanager
    def _checking(self, problem: str) -> Iterator[RpcProcess]:
        """A bridge of its own, whose failure is a fault in the set-up."""
        bridge = self._open_bridge()
        try:
            yield bridge
        except InfrastructureError as error:
            raise InputError(
                f"{problem}. {error}\nSee that the benchmark's sites run, that [environment.options] hosts "
                "lists them, and that its variables are set."
            ) from error
        finally:
            bridge.close(CLOSING_SECONDS)

    def _ask(self, call: str, **arguments: object) -> Any:
        if self._bridge is None:
            raise InfrastructureError("BrowserGym is not running. Reset it first.")
        try:
            return self._bridge.call(call, None, **arguments)  # [environment] patience_seconds limits it
        except InfrastructureError:
            self.close()
            raise


def _observation(seen: dict[str, Any]) -> Observation:
    raw = seen["raw"]
    goal = "\n".join(part["text"] for part in raw["goal_object"] if part["type"] == "text")
    picture = base64.b64decode(seen["screenshot"])
    return Observation(goal, picture, elements_in(raw), seen["tree"], raw["url"], {"browsergym": raw})
