"""OSWorld as an environment."""

import base64
import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, field_validator

from harvest.envs.bridge import BridgedEnvironment
from harvest.envs.options import DESKTOP_ACTIONS, action_source_error, validate_options
from harvest.envs.osworld.tree import parse_elements
from harvest.envs.task_files import read_json_task
from harvest.errors import InputError
from harvest.records import Observation, ScriptResult, StepResult, Task, digest
from harvest_core.records import FrozenModel

FINGERPRINT_SECONDS = 120
MAX_OUTPUT_CHARS = 20_000


class OSWorldOptions(FrozenModel):
    """`[environment.options]` for `kind = "osworld"`."""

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
    def _require_pyautogui(cls, settings: dict[str, Any]) -> dict[str, Any]:
        if settings.get("action_space", "pyautogui") != "pyautogui":
            raise ValueError("a harness's actions are pyautogui source, so leave out action_space")
        return settings


class _Evaluator(BaseModel):
    func: str | list[str]


class _OSWorldTaskFile(BaseModel):
    """The keys of a task file that DesktopEnv needs. The rest are passed on unread."""

    id: str
    instruction: str = Field(pattern=r"\S")
    evaluator: _Evaluator
    config: Any = None
    """Named so that a misspelling is noticed, which would leave the task without its set-up."""


class OSWorldEnvironment(BridgedEnvironment):
    """Runs episodes in one of OSWorld's virtual machines, and scores them with its evaluators."""

    NAME, BRIDGE_FILE, CLOSING_SECONDS = "OSWorld", Path(__file__).parent / "bridge.py", 300
    PATH_OPTIONS = ("python", "checkout", "tasks")

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = validate_options(OSWorldOptions, options)
        self._instruction = ""

    def fingerprint(self) -> str:
        python, checkout = self._options.python, self._options.checkout
        with contextlib.closing(self._start_bridge(python, checkout, {})) as bridge:
            source = bridge.call("fingerprint", FINGERPRINT_SECONDS)
        if source is None:
            raise InputError(
                f"There is no desktop_env in {checkout}, nor in {python}. "
                "Correct [environment.options] checkout or python."
            )
        return f"osworld {source}"

    def describe_actions(self) -> str:
        return DESKTOP_ACTIONS

    def load_task(self, domain: str, task_id: str) -> Task:
        folder = self._options.tasks or self._options.checkout / "evaluation_examples" / "examples"
        file, spec = read_json_task(_OSWorldTaskFile, folder, domain, task_id)
        return Task(task_id, domain, digest(spec), file.evaluator.func != "infeasible", spec)

    def reset(self, task: Task) -> Observation:
        if self._bridge is None:
            self._bridge = self._start_bridge(self._options.python, self._options.checkout, {})
            defaults = {"action_space": "pyautogui", "headless": True, "require_a11y_tree": False}
            self._call_bridge("start", settings=defaults | self._options.desktop_env)
        self._instruction = task.spec["instruction"]
        reply = self._call_bridge("reset", task=task.spec, seconds=self._options.after_reset_seconds)
        return self._to_observation(reply)

    def step(self, action: str) -> StepResult:
        if refusal := action_source_error(action.strip()):
            return StepResult(self._to_observation(self._call_bridge("observe")), refusal=refusal)
        reply = self._call_bridge("step", action=action.strip(), pause=self._options.pause_seconds)
        return StepResult(self._to_observation(reply), reply["done"], reply["refusal"])

    def run_script(self, language: str, script: str) -> ScriptResult:
        if language not in ("python", "bash"):
            return ScriptResult(1, error=f"OSWorld runs python and bash, not {language}.")
        seconds = self._options.script_seconds
        ran = self._call_bridge("run_script", language=language, script=script, seconds=seconds)
        output, error = (ran[stream][-MAX_OUTPUT_CHARS:] for stream in ("output", "error"))
        return ScriptResult(ran["returncode"], output, error)

    def evaluate(self) -> float:
        return float(self._call_bridge("evaluate", seconds=self._options.before_evaluation_seconds))

    def _to_observation(self, reply: dict[str, Any]) -> Observation:
        screenshot = base64.b64decode(reply["screenshot"])
        return Observation(self._instruction, screenshot, parse_elements(reply["tree"]), reply["tree"])
