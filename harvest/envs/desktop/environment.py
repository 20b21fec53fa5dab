"""The local desktop as an environment."""

import base64
import contextlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from gaft.run import TaskSetup
from harvest.envs import validate_options
from harvest.envs.desktop import DESKTOP_ACTIONS, machine
from harvest.envs.desktop.home import Files, fixture_bytes, read_files
from harvest.envs.desktop.taskfile import SHIPPED, DesktopSolutionStep, TaskFile, read_task
from harvest.envs.desktop.verifier import complaints, differs
from harvest.envs.rpc import RpcEnvironment, action_source_error
from harvest.envs.task_files import Proof, SolutionRun, StageTracker, TaskName, prove_task
from harvest.errors import InfrastructureError
from harvest.records import Element, Observation, ScriptResult, StepResult, Task, digest
from harvest_core.records import FrozenModel

TIMEOUT_SECONDS = 180
WAIT_SECONDS = 1
PROOF_TRIES = 2


class DesktopOptions(FrozenModel):
    """`[environment.options]` for `kind = "desktop"`."""

    tasks: Path = SHIPPED
    """A folder of `DOMAIN/NAME.toml`. By default, the tasks that come with Harvest."""
    width: int = Field(default=1280, ge=640, le=3840)
    """The screen's width."""
    height: int = Field(default=800, ge=480, le=2160)
    """The screen's height."""
    accessibility: bool = True
    """Read the accessibility tree. `false` gives screenshots alone, which is quicker."""
    action_seconds: float = Field(default=60, gt=0, le=3600)
    """The time limit for an action or a script."""
    settle_seconds: float = Field(default=10, ge=0, le=120)
    """The longest wait for the screen to settle after an action."""


def task_of(name: TaskName, file: TaskFile) -> Task:
    # Without the solutions, so that editing them keeps the task's stored rollouts.
    spec = file.model_dump(exclude={"group", "reference", "near_miss"}, exclude_defaults=True)
    return Task(
        name[1], name[0], digest(spec), file.feasible, spec, judged=file.judge, stages=len(file.stage)
    )


class DesktopEnvironment(RpcEnvironment):
    """Runs each episode in a new guest: a sandbox with its own display and home folder."""

    NAME, CLOSING_SECONDS = "The desktop", 2
    PATH_OPTIONS = ("tasks",)

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = validate_options(DesktopOptions, options)
        self._timeout_seconds = TIMEOUT_SECONDS + self._options.action_seconds
        self._running = contextlib.ExitStack()
        self._fingerprint = ""

    def fingerprint(self) -> str:
        self._fingerprint = self._fingerprint or machine.fingerprint()
        return self._fingerprint

    def describe_actions(self) -> str:
        return DESKTOP_ACTIONS

    def describe_task(self, task: Task) -> TaskSetup:
        file = TaskFile.model_validate(task.spec)
        steps = [f"create {path}" for path in file.fixtures]
        steps += [f"open {' '.join(step.open)}" if step.open else f"run {step.bash}" for step in file.setup]
        return TaskSetup(tuple(steps), tuple(dict.fromkeys(step.open[0] for step in file.setup if step.open)))

    def load_task(self, domain: str, task_id: str) -> Task:
        return task_of((domain, task_id), read_task(self._options.tasks, domain, task_id))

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

    def stage_holds(self, number: int) -> bool:
        check = self._task.stage[number - 1]
        alone = TaskFile(format=1, request=self._task.request, verifier=[check], may_change=["*"])
        return not any(complaints(alone, self._files_before, read_files(self._home), gave_up=False))

    def close(self) -> None:
        super().close()  # first, so that nothing is left to write in the home folder
        self._running.close()

    def start_task(self, task: Task) -> None:
        self.close()
        self.fingerprint()
        self._task, self._gave_up = TaskFile.model_validate(task.spec), False
        computer = self._running.enter_context(contextlib.closing(machine.Machine()))
        files = {path: fixture_bytes(file) for path, file in self._task.fixtures.items()}
        self._child, self._home = computer.start(self.NAME, files), computer.home
        self._call("start", width=self._options.width, height=self._options.height)
        for step in self._task.setup:
            if step.open:
                self._call("open", command=step.open, window=step.window)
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
        self._call("settle", seconds=self._options.settle_seconds)
        return refusal

    def observe(self) -> Observation:
        observed = self._call("observe", accessibility=self._options.accessibility)
        elements = tuple(Element(**element) for element in observed.get("elements", ()))
        screenshot = base64.b64decode(observed["screenshot"])
        return Observation(self._task.request, screenshot, elements, observed.get("tree"))

    def files(self) -> Files:
        """Return what the guest's home folder holds now."""
        return read_files(self._home)

    def failure_reason(self) -> str | None:
        """Return why the episode would score zero now, or None if it would pass."""
        self._call("settle", seconds=0)  # a guest that has died is a fault, not a failed task
        return next(complaints(self._task, self._files_before, read_files(self._home), self._gave_up), None)

    def prove(self, name: TaskName, screenshots: Path | None) -> Proof:
        return self.prove_file(name, read_task(self._options.tasks, *name), screenshots)

    def prove_file(
        self, name: TaskName, file: TaskFile, screenshots: Path | None, twice: bool = False
    ) -> Proof:
        """Prove a task, again if a step misses: an application's timers can outlast the wait after a step.

        With `twice` there is no further try, and the reference must pass two times.
        """
        task = task_of(name, file)

        def run_solution(steps: Sequence[DesktopSolutionStep]) -> SolutionRun:
            self.start_task(task)
            passed_before = steps is file.reference and self.failure_reason() is None  # each guest is new
            stages = StageTracker(task.stages, self.stage_holds)
            stopped_at, reason = self.run_steps(steps, stages), self.failure_reason()
            same = task.feasible and not differs(self._files_before, read_files(self._home), self._task)
            return SolutionRun(
                passed_before, stopped_at, reason, lambda: self.observe().screenshot, same, stages.problem
            )

        for _ in range(1 if twice else PROOF_TRIES):
            proof = prove_task(name, file.reference, file.near_miss, run_solution, screenshots, twice)
            if not proof.problems or any(problem.endswith(" passes") for problem in proof.problems):
                break
        return proof

    def run_steps(
        self, steps: Sequence[DesktopSolutionStep], after_each: Callable[[], None] = lambda: None
    ) -> str | None:
        """Run a solution's steps, and return where and why they stop short, if they do."""
        for number, step in enumerate(steps, 1):
            if error := self._run_step(step):
                return f"step {number}: {error}"
            after_each()
        self._call("settle", seconds=self._options.settle_seconds)
        return None

    def _run_step(self, step: DesktopSolutionStep) -> str | None:
        if step.bash is not None:
            result = self.run_script("bash", step.bash)
            return f"exit status {result.returncode}. {result.error[-300:]}" if result.returncode else None
        if step.press is not None:
            chords = [chord.split("+") for chord in step.press.split()]
            return self.act("; ".join(f"pyautogui.hotkey({', '.join(map(repr, keys))})" for keys in chords))
        if step.type is not None:
            return self.act(f"pyautogui.write({step.type!r}, interval=0.01)")
        if step.action is not None:
            return self.act(step.action)
        name, call = (step.click, "click") if step.click is not None else (step.double_click, "doubleClick")
        named = [e for e in self.observe().elements if e.interactive and e.showing and e.name == name]
        if not named:
            return f"no control on the screen is named {name!r}"
        return self.act(f"pyautogui.{call}({named[-1].centre.x}, {named[-1].centre.y})")

    def _run_in_guest(self, language: str, source: str) -> ScriptResult:
        seconds = self._options.action_seconds
        return ScriptResult(**self._call("run", language=language, source=source, seconds=seconds))
