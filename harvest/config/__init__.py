"""Reads `harvest.toml`, the settings of a campaign."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import Field

from harvest.config.harness import HarnessSettings, SandboxSettings
from harvest.config.impact import Impact
from harvest.config.models import (
    BackboneSettings,
    BudgetSettings,
    JudgeSettings,
    ModelSettings,
    Price,
    RoleSettings,
)
from harvest.config.rollouts import EnvironmentSettings, RolloutSettings, TaskSettings
from harvest.config.search import SearchSettings
from harvest.config.types import ModelSpec, RoleSpec
from harvest.errors import InputError
from harvest.validation import closest_match, dotted, validate_document
from harvest_core.files import read_toml, require_format
from harvest_core.records import FrozenModel

__all__ = [
    "BackboneSettings",
    "BudgetSettings",
    "Config",
    "EnvironmentSettings",
    "HarnessSettings",
    "JudgeSettings",
    "ModelSettings",
    "ModelSpec",
    "Price",
    "RoleSettings",
    "RoleSpec",
    "SandboxSettings",
    "SearchSettings",
    "read_config",
]

FILE_NAME = "harvest.toml"
STATE_FOLDER = "state"
HARNESS_STORE = "harnesses.git"
"""In the state folder."""
FORMAT = 1
DEFAULT_INTERVENTIONS = 6
_KEEP_KEY = "Keep the key in an environment variable, and give its name as key_variable."
_ADVICE = {
    "*.key_variable": _KEEP_KEY,
    "*api_key": _KEEP_KEY,
    "models.*.base_url": "Write a URL that begins with http:// or https://.",
    'prices."*"': "Write it as { input = 2, output = 10 }, in dollars for a million tokens.",
    "harness.entry": 'Write it as "module:Class".',
}


class Config(FrozenModel):
    format: int = Field(default=FORMAT, ge=1, le=FORMAT)
    """The version of this file's format."""
    backbone: Annotated[BackboneSettings, Impact.SCORE]
    harness: Annotated[HarnessSettings, Impact.SEARCH] = HarnessSettings()
    environment: Annotated[EnvironmentSettings, Impact.SCORE] = EnvironmentSettings()
    tasks: Annotated[TaskSettings, Impact.NONE] = TaskSettings()
    search: Annotated[SearchSettings, Impact.SEARCH] = SearchSettings()
    rollouts: Annotated[RolloutSettings, Impact.NONE] = RolloutSettings()
    sandbox: Annotated[SandboxSettings, Impact.NONE] = SandboxSettings()
    roles: Annotated[RoleSettings, Impact.NONE] = RoleSettings()
    judge: Annotated[JudgeSettings, Impact.SEARCH] = JudgeSettings()
    """Another judge starts a new epoch, which keeps its scores apart."""
    budget: Annotated[BudgetSettings, Impact.NONE] = BudgetSettings()
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    prices: dict[str, Price] = Field(default_factory=dict)

    @property
    def specs(self) -> tuple[ModelSpec, ...]:
        """The spec of every model in use."""
        return (*self.backbone.specs, *self.judge.specs, *self.roles.specs)

    @property
    def interventions(self) -> int:
        """How many findings to test in a round. By default none of the built-in Analyst's are."""
        default = 0 if self.roles.analyst.builtin else DEFAULT_INTERVENTIONS
        return default if self.search.interventions is None else self.search.interventions


def read_config(folder: Path) -> Config:
    """Read and check the folder's `harvest.toml`, and make its paths absolute."""
    path = folder / FILE_NAME
    if not os.path.lexists(path):
        raise InputError(f"No {FILE_NAME} in {folder}. {_missing_file_advice(folder)}")
    document = read_toml(path, "`harvest init DIR` writes one to start from.")
    require_format(document, path, FORMAT)
    config = validate_document(Config, document, str(path), advice=_ADVICE)
    _check_model_names(config, path)
    private = [STATE_FOLDER, config.tasks.split]
    if isinstance(task_files := config.environment.options.get("tasks"), str) and "\0" not in task_files:
        private.append(task_files)
    sandbox = config.sandbox.placed_in(folder, private, config.roles.engineer)
    environment = config.environment.model_copy(update={"folder": str(folder.absolute())})
    placed = {"harness": config.harness.placed_in(folder), "sandbox": sandbox, "environment": environment}
    return config.model_copy(update=placed)


def _missing_file_advice(folder: Path) -> str:
    """Advise on a missing harvest.toml. Editors may add an extension, which file managers then hide."""
    names = (path.name for path in folder.glob("*"))
    if near := next((name for name in names if name.lower() in (FILE_NAME, f"{FILE_NAME}.txt")), None):
        return f"Rename {near}."
    return "Pass -C DIR, or make one with `harvest init DIR`."


def _check_model_names(config: Config, path: Path) -> None:
    """Refuse a [models] or [prices] entry that looks like a misspelling of a model in use."""
    if "folder" in config.environment.model_fields_set:
        raise InputError(f"{path}: environment.folder is not a known key. Remove it.")
    specs = config.specs
    for table in ("models", "prices"):
        for name in (name for name in getattr(config, table) if name not in specs):
            given = ModelSpec(name)
            alike = (s for s in specs if s.name.lower() == (given.name or name).lower())
            meant = next(
                (s for s in alike if not given.name or closest_match(given.provider, [s.provider], 0.75)),
                None,
            )
            if meant or not given.name:
                fix = f"Did you mean {dotted((table, meant))}?" if meant else 'Write "PROVIDER:NAME".'
                raise InputError(f"{path}: {dotted((table, name))} names no model in use. {fix}")
