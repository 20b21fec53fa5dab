"""`harvest.toml`: what a campaign is told."""

import os
from pathlib import Path

from pydantic import Field

from harvest.config.harness import HarnessSettings
from harvest.config.judge import JudgeSettings
from harvest.config.models import BackboneSettings, BudgetSettings, ModelSettings, Price, RoleSettings
from harvest.config.rollouts import EnvironmentSettings, RolloutSettings, TaskSettings
from harvest.config.sandbox import SandboxSettings
from harvest.config.search import SearchSettings
from harvest.config.specs import ModelSpec, RoleSpec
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
    backbone: BackboneSettings
    harness: HarnessSettings = HarnessSettings()
    environment: EnvironmentSettings = EnvironmentSettings()
    tasks: TaskSettings = TaskSettings()
    search: SearchSettings = SearchSettings()
    rollouts: RolloutSettings = RolloutSettings()
    sandbox: SandboxSettings = SandboxSettings()
    roles: RoleSettings = RoleSettings()
    judge: JudgeSettings = JudgeSettings()
    budget: BudgetSettings = BudgetSettings()
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    prices: dict[str, Price] = Field(default_factory=dict)

    @property
    def specs(self) -> tuple[ModelSpec, ...]:
        """The SPEC of every model in use."""
        return (*self.backbone.specs, *self.judge.specs, *self.roles.specs)


def read_config(folder: Path) -> Config:
    path = folder / FILE_NAME
    if not os.path.lexists(path):
        raise InputError(f"No {FILE_NAME} in {folder}. {_finding(folder)}")
    document = read_toml(path, "`harvest init DIR` writes one to start from.")
    require_format(document, path, FORMAT)
    config = validate_document(Config, document, str(path), advice=_ADVICE)
    _check_names(config, path)
    private = [STATE_FOLDER, config.tasks.split]
    if isinstance(task_files := config.environment.options.get("tasks"), str) and "\0" not in task_files:
        private.append(task_files)
    sandbox = config.sandbox.placed_in(folder, private, config.roles.engineer)
    environment = config.environment.model_copy(update={"folder": str(folder.absolute())})
    placed = {"harness": config.harness.placed_in(folder), "sandbox": sandbox, "environment": environment}
    return config.model_copy(update=placed)


def _finding(folder: Path) -> str:
    """Notepad and TextEdit add an ending of their own, which file managers then hide."""
    names = (path.name for path in folder.glob("*"))
    if near := next((name for name in names if name.lower() in (FILE_NAME, f"{FILE_NAME}.txt")), None):
        return f"Rename {near}."
    return "Pass -C DIR, or make one with `harvest init DIR`."


def _check_names(config: Config, path: Path) -> None:
    """Refuse what would be passed over in silence. An entry for a model that is not in use is allowed."""
    if "folder" in config.environment.model_fields_set:
        raise InputError(f"{path}: environment.folder is not a known key. Remove it.")
    specs = config.specs
    for table in ("models", "prices"):
        for name in (name for name in getattr(config, table) if name not in specs):
            provider, colon, model = name.partition(":")
            alike = (s for s in specs if s.partition(":")[2].lower() == (model if colon else name).lower())
            meant = next(
                (s for s in alike if not colon or closest_match(provider, s.split(":")[:1], 0.75)), None
            )
            if meant or not colon:
                fix = f"Did you mean {dotted((table, meant))}?" if meant else 'Write "PROVIDER:NAME".'
                raise InputError(f"{path}: {dotted((table, name))} names no model in use. {fix}")
