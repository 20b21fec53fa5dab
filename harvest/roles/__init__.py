"""The interfaces of the four roles, and `open_roles`, which builds them from the settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Protocol

from harvest.config import Config, RoleSettings
from harvest.config.types import ModelSpec, RoleSpec
from harvest.errors import InputError
from harvest.importing import load_class
from harvest.models.chat import StructuredModel
from harvest.progress import note
from harvest.roles.llm.without_pictures import WithoutPictures
from harvest.roles.prompting import RolePrompts
from harvest.roles.view import Brief, Comparison, SearchView, TaskEvidence
from ledger.records import (
    Assessment,
    CheckResult,
    Diagnosis,
    Finding,
    Grouping,
    Mode,
    Plan,
    Prediction,
    Proposal,
)

ModelFactory = Callable[[ModelSpec, str], StructuredModel]
"""Opens the model that a spec names, for the named role."""


class Analyst(Protocol):
    """The role that explains why runs failed."""

    def analyse(self, view: SearchView, task: TaskEvidence) -> Sequence[Diagnosis]:
        """Return a diagnosis for each failed run of the task."""


class Clusterer(Protocol):
    """The role that groups findings from many tasks into failure modes."""

    def cluster(self, findings: Sequence[Finding], earlier: Sequence[Mode]) -> Sequence[Grouping]:
        """Group findings that share a mechanism, reusing the id of an earlier mode that is the same."""


class Engineer(Protocol):
    """The role that plans a change to the harness, and then writes it."""

    def plan(self, brief: Brief, folder: Path) -> Proposal | None:
        """Return a proposal, or None if nothing is left to try. Edits to `folder` are discarded."""

    def patch(self, brief: Brief, plan: Plan, folder: Path, failure: CheckResult | None) -> None:
        """Edit the folder as planned. After a `failure` it holds the last try; leave it alone to give up."""


class Validator(Protocol):
    """The role that checks whether a patch changed the agent's behaviour as its plan predicted."""

    def assess(self, prediction: Prediction, comparison: Comparison) -> Assessment:
        """Decide one prediction on one task."""


@dataclass(frozen=True)
class Roles:
    """The four roles of a campaign."""

    analyst: Analyst
    clusterer: Clusterer
    engineer: Engineer
    validator: Validator


def open_roles(
    config: Config | RoleSettings, ask: ModelFactory | None = None, folder: Path | None = None
) -> Roles:
    """Build the roles that the settings name. The campaign `folder` may override prompts in `prompts/`.

    Role settings alone are enough unless the Engineer is a model or a command.
    """
    settings = config.roles if isinstance(config, Config) else config
    prompts = RolePrompts(folder / "prompts" if folder else None)

    if unread := [name for name in prompts.overridden() if not _is_read(name, settings)]:
        note(
            f"Ignored in prompts/, as no model plays a role that reads them: {', '.join(unread)}. "
            "Built-in roles read no prompts. Name a model under [roles], or remove the files."
        )

    def build_role(role: str) -> Any:
        spec = RoleSpec(getattr(settings, role))
        if spec.model is None and spec.command is None:
            return load_class(spec, {"builtin": f"harvest.roles.{role}.Builtin{role.title()}"}, role)()
        if spec.command is not None and role != "engineer":
            raise InputError(f"Only the Engineer can be a command. Give [roles] {role} a model or builtin.")
        if role == "engineer" and not isinstance(config, Config):
            raise TypeError("This Engineer needs the whole Config.")
        if spec.model is None:
            cli_agent = load_class("harvest.roles.cli_agent.CliAgentEngineer", {}, role)
            return cli_agent(spec.command, config, prompts)
        if ask is None:
            raise TypeError(f"The {role} is a model, so `ask` is needed.")
        model_role = load_class(f"harvest.roles.llm.{role}.Model{role.title()}", {}, role)
        model = ask(spec.model, role) if settings.pictures else WithoutPictures(ask(spec.model, role))
        return model_role(model, prompts, *([config] if role == "engineer" else []))

    return Roles(**{role.name: build_role(role.name) for role in fields(Roles)})


def _is_read(prompt: str, settings: RoleSettings) -> bool:
    """Whether any role is shown the prompt file. One that is named after no role is shared by models."""
    name, specs = Path(prompt).stem, {r.name: RoleSpec(getattr(settings, r.name)) for r in fields(Roles)}
    if settings.engineer.command and name in ("outside", "engineer_trials", "engineer_guidance"):
        return True
    owner = specs.get(name.partition("_")[0])
    return name != "outside" and any(spec.model for spec in ([owner] if owner else specs.values()))
