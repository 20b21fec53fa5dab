"""The local desktop as an environment."""

import base64
import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from harvest.envs.desktop import machine
from harvest.envs.desktop.home import Files, fixture_bytes, read_files, write_files
from harvest.envs.desktop.taskfile import SHIPPED, TaskFile, read_task
from harvest.envs.desktop.verifier import complaints, differs
from harvest.envs.options import DESKTOP_ACTIONS, action_source_error, validate_options
from harvest.envs.rpc import RpcProcess
from harvest.errors import InfrastructureError
from harvest.records import Element, Observation, ScriptResult, StepResult, Task, digest
from harvest_core.records import FrozenModel

TIMEOUT_SECONDS = 180
WAIT_SECONDS = 1


class DesktopOptions(FrozenModel):
    """`[environment.options]` for `kind = "desktop"`."""

    tasks: Path = SHIPPED
    width: int = Field(default=1280, ge=640, le=3840)
    height: int = Field(default=800, ge=480, le=2160)
    accessibility: bool = True
    action_seconds: float = Field(default=60, gt=0, le=3600)
    settle_seconds: float = Field(default=10, ge=0, le=120)


class DesktopEnvironment:
    """Runs each episode in a new guest: a sandbox with its own display and home folder."""

    PATH_OPTIONS = ("tasks",)

    _task: TaskFile
    _files_before: Files
    _home: Path

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = validate_options(DesktopOptions, options)
        self.task_folder, self._running = self._options.tasks, contextlib.ExitStack()
        self._guest: RpcProcess | None = None
        self._fingerprint = ""
        self._gave_up = False

    def fingerprint(self) -> str:
        self._fingerprint = self._fingerprint or machine.fingerprint()
        return self._fingerprint

    def describe_actions(self) -> str:
        return DESKTOP_ACTIONS

    def load_task(self, domain: str, task_id: str) -> Task:
        file = read_task(self.task_folder, domain, task_id)
        # Without the solutions, so that editing them keeps the task's stored rollouts.
        spec = file.model_dump(exclude={"reference", "near_miss"}, exclude_defaults=True)
        return Task(task_id, domain, digest(spec), file.feasible, spec, judged=file.judge)

    def reset(self, task: Task) -> Observation:
        self.start_task(task)
        return self.observe()

    def step(self, action: str) -> StepResult:
        refusal = self.act(action)
        return StepResult(self.observe(), action.strip() in ("DONE", "FAIL"), refusal)

    def run_script(self, language: str, script: str) -> ScriptResult:
        if language not in ("python", "bash"):
            return ScriptResult(1, error=f"The desktop runs python and bash, not {language}.")
        return self._run_in_guest(language, script)

    def evaluate(self) -> float:
        return float(self.failure_reason() is None)

    def close(self) -> None:
        self._guest = None
        self._running.close()

    def start_task(self, task: Task) -> None:
        self.close()
        self.fingerprint()
        self._task, self._gave_up = TaskFile.model_validate(task.spec), False
        computer = self._running.enter_context(contextlib.closing(machine.Machine()))
        computer.prepare_home()
        write_files(computer.home, {path: fixture_bytes(file) for path, file in self._task.fixtures.items()})
        self._guest, self._home = computer.start(), computer.home
        self._call_guest("start", width=self._options.width, height=self._options.height)
        for step in self._task.setup:
            if step.open:
                self._call_guest("open", command=step.open, window=step.window)
            elif (result := self._run_in_guest("bash", step.bash or "")).returncode:
                raise InfrastructureError(f"The set-up of {task.id} failed: {result.error[-500:]}")
        self._files_before = read_files(self._home)

    def act(self, action: str) -> str | None:
        """Carry out an action, and return the reason if it was refused or failed."""
        self._gave_up, refusal = action.strip() == "FAIL", None
        if action.strip() == "WAIT":
            self._run_in_guest("bash", f"sleep {WAIT_SECONDS}")
        elif action.strip() not in ("DONE", "FAIL", ""):
            if refusal := action_source_error(action):
                return refusal
            if (result := self._run_in_guest("action", action)).returncode:
                last_line = result.error.strip().rpartition("\n")[2][:500]
                refusal = f"The action failed: {last_line or f'exit status {result.returncode}'}"
        self.wait_until_idle()
        return refusal

    def wait_until_idle(self) -> None:
        self._call_guest("settle", seconds=self._options.settle_seconds)

    def observe(self) -> Observation:
        observed = self._call_guest("observe", accessibility=self._options.accessibility)
        elements = tuple(Element(**element) for element in observed.get("elements", ()))
        screenshot = base64.b64decode(observed["screenshot"])
        return Observation(self._task.request, screenshot, elements, observed.get("tree"))

    def failure_reason(self) -> str | None:
        """Return why the episode would score zero now, or None if it would pass."""
        self._call_guest("settle", seconds=0)  # a guest that has died is a fault, not a failed task
        return next(complaints(self._task, self._files_before, read_files(self._home), self._gave_up), None)

    def files_changed(self) -> bool:
        return differs(self._files_before, read_files(self._home), self._task)

    def _run_in_guest(self, language: str, source: str) -> ScriptResult:
        seconds = self._options.action_seconds
        return ScriptResult(**self._call_guest("run", language=language, source=source, seconds=seconds))

    def _call_guest(self, function: str, **arguments: object) -> Any:
        if self._guest is None:
            raise InfrastructureError("The desktop is not running. Reset it first.")
        try:
            return self._guest.call(function, TIMEOUT_SECONDS + self._options.action_seconds, **arguments)
        except InfrastructureError:
            self.close()
            raise
