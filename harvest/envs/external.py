"""Tasks that somebody else's runner plays and scores. Only their files are read here."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from gaft.readers.tasks import parse_task_info
from harvest.envs.options import task_json, validate_options
from harvest.errors import InputError
from harvest.records import Observation, StepResult, Task, digest
from harvest_core.records import FrozenModel

NEEDS_A_RUNNER = 'Only your own runner can play external tasks. Set [rollouts] executor = "command".'


class ExternalOptions(FrozenModel):
    tasks: Path
    version: str | int = 1


class _ExternalTaskFile(BaseModel):
    instruction: str = Field(pattern=r"\S")
    evaluator: Any = None


class ExternalEnvironment:
    PATH_OPTIONS = ("tasks",)

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = validate_options(ExternalOptions, options, "[environment.options]")

    def fingerprint(self) -> str:
        return f"external {self._options.version}"

    def load_task(self, domain: str, task_id: str) -> Task:
        _, spec = task_json(_ExternalTaskFile, self._options.tasks, domain, task_id)
        file = parse_task_info(spec)
        assert file is not None
        return Task(
            task_id, domain, digest(spec), file.feasible is not False, {"instruction": file.instruction}
        )

    def reset(self, task: Task) -> Observation:
        raise InputError(NEEDS_A_RUNNER)

    def step(self, action: str) -> StepResult:
        raise InputError(NEEDS_A_RUNNER)

    def evaluate(self) -> float:
        raise InputError(NEEDS_A_RUNNER)

    def close(self) -> None:
        """Nothing was started."""
