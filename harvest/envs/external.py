"""Tasks that the user's own runner plays and scores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from pydantic import BaseModel, Field

from gaft.readers.osworld import parse_task_info
from harvest.envs import validate_options
from harvest.envs.task_files import read_json_task
from harvest.errors import InputError
from harvest.records import Task, digest
from harvest_core.records import FrozenModel

NEEDS_A_RUNNER = 'Only your own runner can play external tasks. Set [rollouts] executor = "command".'


class ExternalOptions(FrozenModel):
    """`[environment.options]` for `kind = "external"`."""

    tasks: Path
    """A folder of `DOMAIN/ID.json`, each with an `instruction`."""
    version: str | int = 1
    """Change it when your runner or its machine image changes."""


class _ExternalTaskFile(BaseModel):
    instruction: str = Field(pattern=r"\S")
    evaluator: Any = None


class ExternalEnvironment:
    """Reads task files for the `command` executor. It cannot run an episode itself."""

    PATH_OPTIONS = ("tasks",)

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = validate_options(ExternalOptions, options)

    def fingerprint(self) -> str:
        return f"external {self._options.version}"

    def load_task(self, domain: str, task_id: str) -> Task:
        _, spec = read_json_task(_ExternalTaskFile, self._options.tasks, domain, task_id)
        instruction, feasible = parse_task_info(spec)
        return Task(task_id, domain, digest(spec), feasible is not False, {"instruction": instruction})

    def _refuse(self, *_: object) -> NoReturn:
        raise InputError(NEEDS_A_RUNNER)

    reset = step = evaluate = _refuse

    def close(self) -> None:
        """Do nothing, as nothing was started."""
