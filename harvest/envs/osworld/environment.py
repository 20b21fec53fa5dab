"""OSWorld as an environment. Its code stays in a bridge process, since its libraries conflict with ours."""

import base64
import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, field_validator

from harvest.envs.options import DESKTOP_ACTIONS, action_source_error, task_json, validate_options
from harvest.envs.osworld.tree import elements_in
from harvest.envs.rpc import RpcProcess
from harvest.errors import InfrastructureError, InputError
from harvest.records import Observation, ScriptResult, StepResult, Task, digest
from harvest_core.records import FrozenModel

BRIDGE = Path(__file__).parent / "bridge.py"
ANSWER_SECONDS = 120
RELEASE_SECONDS = 300
MAX_OUTPUT_CHARS = 20_000
_OUR_PYTHON = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")


class OSWorldOptions(FrozenModel):
    python: Path
    checkout: Path
    tasks: Path | None = None
    desktop_env: dict[str, Any] = Field(default_factory=dict)
    pause_seconds: float = Field(default=2, ge=0, le=600)
    after_reset_seconds: float = Field(default=60, ge=0, le=3600)
    before_evaluation_seconds: float = Field(default=20, ge=0, le=3600)
    script_seconds: int = Field(default=30, ge=1, le=3600)

    @field_validator("desktop_env")
    @classmethod
    def _takes_source(cls, settings: dict[str, Any]) -> dict[str, Any]:
        if settings.get("action_space", "pyautogui") != "pyautogui":
            raise ValueError("a harness's actions are pyautogui source, so leave out action_space")
        return settings


class _Evaluator(BaseModel):
    func: str | list[str]


class _OSWorldTaskFile(BaseModel):
    """What DesktopEnv cannot do without. The rest is passed on unread."""

    id: str
    instruction: str = Field(pattern=r"\S")
    evaluator: _Evaluator
    config: Any = None
    """Named so that a misspelling is noticed, which would leave the task without its set-up."""


class OSWorldEnvironment:
    PATH_OPTIONS = ("python", "checkout", "tasks")

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = validate_options(OSWorldOptions, options, "[environment.options]")
        self._bridge: RpcProcess | None = None
        self._instruction = ""

    def fingerprint(self) -> str:
        with contextlib.closing(self._open_bridge()) as bridge:
            source = bridge.call("fingerprint", ANSWER_SECONDS)
        if source is None:
            raise InputError(
                f"There is no desktop_env in {self._options.checkout}, nor in {self._options.python}. "
                "Correct [environment.options] checkout or python."
            )
        return f"osworld {source}"

    def describe_actions(self) -> str:
        return DESKTOP_ACTIONS

    def load_task(self, domain: str, task_id: str) -> Task:
        folder = self._options.tasks or self._options.checkout / "evaluation_examples" / "examples"
        file, spec = task_json(_OSWorldTaskFile, folder, domain, task_id)
        return Task(task_id, domain, digest(spec), file.evaluator.func != "infeasible", spec)

    def reset(self, task: Task) -> Observation:
        if self._bridge is None:
            self._bridge = self._open_bridge()
            defaults = {"action_space": "pyautogui", "headless": True, "require_a11y_tree": False}
            self._ask("start", settings=defaults | self._options.desktop_env)
        self._instruction = task.spec["instruction"]
        return self._observation(
            self._ask("reset", task=task.spec, seconds=self._options.after_reset_seconds)
        )

    def step(self, action: str) -> StepResult:
        if refusal := action_source_error(action.strip()):
            return StepResult(self._observation(self._ask("observe")), refusal=refusal)
        seen = self._ask("step", action=action.strip(), pause=self._options.pause_seconds)
        return StepResult(self._observation(seen), seen["done"], seen["refusal"])

    def run_script(self, language: str, script: str) -> ScriptResult:
        if language not in ("python", "bash"):
            return ScriptResult(1, error=f"OSWorld runs python and bash, not {language}.")
        ran = self._ask("run", language=language, script=script, seconds=self._options.script_seconds)
        return ScriptResult(
            ran["returncode"], ran["output"][-MAX_OUTPUT_CHARS:], ran["error"][-MAX_OUTPUT_CHARS:]
        )

    def evaluate(self) -> float:
        return float(self._ask("evaluate", seconds=self._options.before_evaluation_seconds))

    def close(self) -> None:
        bridge, self._bridge = self._bridge, None
        if bridge is not None:
            bridge.close(RELEASE_SECONDS)

    def _open_bridge(self) -> RpcProcess:
        python, checkout = self._options.python.absolute(), self._options.checkout
        # Providers need the user's cloud credentials. No code of a harness runs in this process.
        variables = {name: value for name, value in os.environ.items() if name not in _OUR_PYTHON}
        try:
            return RpcProcess("OSWorld", [str(python), str(BRIDGE)], checkout, variables)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot run {python} in {checkout}: {error}. Correct them in [environment.options]."
            ) from error

    def _observation(self, seen: dict[str, Any]) -> Observation:
        picture = base64.b64decode(seen["screenshot"])
        return Observation(self._instruction, picture, elements_in(seen["tree"]), seen["tree"])

    def _ask(self, call: str, **arguments: object) -> Any:
        if self._bridge is None:
            raise InfrastructureError("OSWorld is not running. Reset it first.")
        try:
            return self._bridge.call(call, None, **arguments)  # [environment] patience_seconds limits it
        except InfrastructureError:
            self.close()
            raise
