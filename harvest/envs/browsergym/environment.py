"""BrowserGym as an environment."""

import base64
import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from harvest.envs.bridge import BridgedEnvironment
from harvest.envs.browser.chromium import chromium_version, find_chromium, miniwob_folder
from harvest.envs.browsergym.actions import DESCRIPTION, ENDINGS, parse_calls
from harvest.envs.browsergym.tree import parse_elements
from harvest.envs.options import validate_options
from harvest.envs.rpc import RpcProcess
from harvest.envs.task_files import nearest_name_hint
from harvest.envs.web.hosts import Host, host_allowlist_flags
from harvest.errors import InfrastructureError, InputError, MissingExtraError
from harvest.records import Observation, StepResult, Task, digest
from harvest_core.records import FrozenModel

ANSWER_SECONDS = 300
MAX_REFUSAL_CHARACTERS = 1000
_TASK_ID = re.compile(r"(?P<name>.+?)(@(?P<seed>\d{1,9}))?")


class BrowserGymOptions(FrozenModel):
    """`[environment.options]` for `kind = "browsergym"`."""

    python: Path
    modules: tuple[str, ...] = ()
    hosts: tuple[Host, ...] = ()
    variables: dict[str, str] = Field(default_factory=dict)
    pause_seconds: float = Field(default=0.5, ge=0, le=600)


class BrowserGymEnvironment(BridgedEnvironment):
    """Runs and scores any task that is registered with BrowserGym."""

    NAME, BRIDGE_FILE, CLOSING_SECONDS = "BrowserGym", Path(__file__).parent / "bridge.py", 30
    PATH_OPTIONS = ("python",)

    def __init__(self, options: Mapping[str, Any], folder: Path = Path()) -> None:
        self._options, self._folder = validate_options(BrowserGymOptions, options), folder
        self._versions = ""
        self._names: dict[str, list[str]] = {}
        self._samples: dict[str, Task] = {}
        """A loaded task of each benchmark."""

    def fingerprint(self) -> str:
        if not self._versions:
            self._start_browsergym().close(self.CLOSING_SECONDS)
        return f"{self._versions}; {chromium_version()}"

    def describe_actions(self) -> str:
        return DESCRIPTION

    def load_task(self, domain: str, task_id: str) -> Task:
        parts = _TASK_ID.fullmatch(task_id)
        name, seed = (parts["name"], int(parts["seed"] or 0)) if parts else (task_id, 0)
        if (benchmark := name.partition(".")[0]) not in self._names:
            with self._setup_check_bridge(f"The tasks of {benchmark} cannot be loaded") as bridge:
                self._names[benchmark] = bridge.call("registered_tasks", ANSWER_SECONDS, benchmark=benchmark)
        if name not in self._names[benchmark]:
            hint = nearest_name_hint(name, self._names[benchmark])
            raise InputError(
                f"BrowserGym has no task {name}.{hint} An id is like "
                "miniwob.click-button or miniwob.click-button@3. Correct the suite, install the benchmark's "
                "package, or list the module that registers the task in [environment.options] modules."
            )
        spec = {"name": name, "seed": seed}
        task = Task(task_id, domain, digest(spec), spec=spec)
        self._samples.setdefault(benchmark, task)
        return task

    def preflight(self, workers: int) -> None:
        """Start Chromium, and set up one task of each benchmark that has been loaded."""
        with self._setup_check_bridge("BrowserGym cannot start Chromium") as bridge:
            bridge.call("check_chromium_starts", ANSWER_SECONDS)
        for task in self._samples.values():
            with self._setup_check_bridge(f"{task.id} cannot be set up") as bridge:
                bridge.call("reset", ANSWER_SECONDS, **task.spec, pause=0)

    def reset(self, task: Task) -> Observation:
        self._bridge = self._bridge or self._start_browsergym()
        self._reward, self._ended, self._gave_up = 0.0, False, False
        reply = self._call_bridge("reset", **task.spec, pause=self._options.pause_seconds)
        self._last = _to_observation(reply)
        return self._last

    def step(self, action: str) -> StepResult:
        if (action := action.strip()) in ("DONE", "FAIL"):
            self._gave_up = action == "FAIL"  # BrowserGym is told with the answer, in `evaluate`
            return StepResult(self._last, done=True)
        try:
            calls = ["noop()"] if action == "WAIT" else parse_calls(action)
        except ValueError as error:
            raw = self._last.extra["browsergym"] | {"last_action": action, "last_action_error": str(error)}
            return StepResult(replace(self._last, extra={"browsergym": raw}), refusal=str(error))
        for call in calls:
            if (refusal := self._run_call(call)) or self._ended:
                return StepResult(self._last, self._ended, refusal)
        return StepResult(self._last)

    def evaluate(self, answer: str | None = None) -> float:
        """Send the final answer, and return the sum of the episode's rewards, kept between 0 and 1."""
        if self._gave_up and not self._ended:
            self._run_call(f"report_infeasible({answer or 'N/A'!r})")
        elif answer and not self._ended:
            self._run_call(f"send_msg_to_user({answer!r})")
        return min(1.0, max(0.0, self._reward))

    def _run_call(self, call: str) -> str | None:
        """Carry out one call, and return its error, if any."""
        reply = self._call_bridge("step", action=call)
        error: str = reply["raw"]["last_action_error"]
        self._last, self._reward = _to_observation(reply), self._reward + reply["reward"]
        self._ended = reply["done"] or (not error and call.partition("(")[0] in ENDINGS)
        return error[:MAX_REFUSAL_CHARACTERS] or None

    def _start_browsergym(self) -> RpcProcess:
        options, variables = self._options, {}
        with contextlib.suppress(MissingExtraError):
            variables["MINIWOB_URL"] = os.environ.get("MINIWOB_URL", f"{miniwob_folder().as_uri()}/")
        browser = {"chromium": find_chromium(), "arguments": host_allowlist_flags(options.hosts)}
        bridge = self._start_bridge(options.python, self._folder, variables | options.variables)
        try:
            self._versions = bridge.call("start", ANSWER_SECONDS, modules=options.modules, **browser)
        except InfrastructureError as error:
            bridge.close()
            raise InputError(
                f"{error}\nInstall browsergym-core and the benchmark's package for {options.python}, or "
                "correct [environment.options] python or modules."
            ) from error
        return bridge

    @contextlib.contextmanager
    def _setup_check_bridge(self, problem: str) -> Iterator[RpcProcess]:
        """Yield a temporary bridge, and report its failure as an InputError that begins with `problem`."""
        bridge = self._start_browsergym()
        try:
            yield bridge
        except InfrastructureError as error:
            raise InputError(
                f"{problem}. {error}\nSee that the benchmark's sites run, that [environment.options] hosts "
                "lists them, and that its variables are set."
            ) from error
        finally:
            bridge.close(self.CLOSING_SECONDS)


def _to_observation(reply: dict[str, Any]) -> Observation:
    raw = reply["raw"]
    goal = "\n".join(part["text"] for part in raw["goal_object"] if part["type"] == "text")
    screenshot = base64.b64decode(reply["screenshot"])
    return Observation(goal, screenshot, parse_elements(raw), reply["tree"], raw["url"], {"browsergym": raw})
