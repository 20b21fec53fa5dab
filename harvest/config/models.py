"""Settings for the backbone, the roles, the judge, and what they may cost."""

from typing import Annotated, Literal

from pydantic import Field

from harvest.config.types import ModelSpec, PathText, RoleSpec
from harvest_core.records import FrozenModel

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class PinnedSettings(FrozenModel):
    """A model that a harness calls, and the decoding that the gateway holds it to."""

    model: ModelSpec
    temperature: float = Field(default=1.0, ge=0, allow_inf_nan=False)
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int = Field(default=4096, ge=1)
    effort: str | None = None


class BackboneSettings(PinnedSettings):
    grounding: PinnedSettings | None = None
    """A second frozen model, for a harness that has one find things on the screen."""
    constrain_ranking: bool = Field(default=False, exclude=True)
    """Constrain a local chat model's ranking reply to a list. The gateway does it; no harness is told."""

    @property
    def specs(self) -> tuple[ModelSpec, ...]:
        return (self.model, self.grounding.model) if self.grounding else (self.model,)


class RoleSettings(FrozenModel):
    analyst: RoleSpec = RoleSpec("builtin")
    clusterer: RoleSpec = RoleSpec("builtin")
    engineer: RoleSpec = RoleSpec("builtin")
    validator: RoleSpec = RoleSpec("builtin")

    @property
    def specs(self) -> tuple[ModelSpec, ...]:
        """The models that play a role."""
        return tuple(role.model for role in vars(self).values() if role.model)


class ModelSettings(FrozenModel):
    """How one model is reached. `max_tokens` and `effort` are for roles; [backbone] has its own."""

    base_url: str | None = Field(default=None, pattern=r"^https?://[^\s/]")
    key_variable: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    api: Literal["responses", "chat"] | None = None
    max_tokens: int = Field(default=16_000, ge=1)
    effort: str | None = None
    concurrency: int = Field(default=8, ge=1)
    timeout_seconds: Seconds = 600
    """For one try."""
    deadline_seconds: Seconds = 1800
    """For one call, with all its tries."""


class Price(FrozenModel):
    """Dollars for a million tokens. Cached input costs as much as other input unless it is given."""

    input: Amount
    output: Amount
    cache_read: Amount | None = None
    cache_write: Amount | None = None


class BudgetSettings(FrozenModel):
    dollars: Amount | None = None
    rollouts: int | None = Field(default=None, ge=0, strict=True)
    hours: Amount | None = None


class JudgeSettings(FrozenModel):
    """The [judge] table: the model that scores tasks which have no verifier."""

    model: ModelSpec | None = None
    """Without one, the campaign has no judge."""
    kind: Literal["single", "seeking"] = "seeking"
    calibration: PathText = "calibration.json"
    failure_recall: float = Field(default=0.8, ge=0, lt=1, strict=True)
    """The lower 95% bound of the judge's measured failure recall must be above this."""
    tasks: tuple[str, ...] = ()
    """Patterns of DOMAIN/TASK. The judge scores these, and those whose own file asks for it."""

    @property
    def specs(self) -> tuple[ModelSpec, ...]:
        return () if self.model is None else (self.model,)
