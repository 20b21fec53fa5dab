"""Settings for the search."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from harvest.config.impact import Impact
from harvest.records import GateName
from harvest_core.records import FrozenModel


class SearchSettings(FrozenModel):
    strategy: str = "rounds"
    options: dict[str, Any] = Field(default_factory=dict)
    """For a strategy of the user's own."""
    gate: GateName = "replay"
    repeats: int = Field(default=3, ge=1)
    rounds: int = Field(default=10, ge=1)
    attempts: int = Field(default=5, ge=1)
    probes: Annotated[int, Impact.NONE] = Field(default=6, ge=0, strict=True)
    """The live runs of its drafts that a model as Engineer may ask for, in one attempt."""
    risk: float = Field(default=0.33, gt=0, le=0.5)
    """A bound on the chance of confirming a useless patch. The default gate's is never above 0.05."""
    objective: Literal["score", "dollars", "steps"] = "score"
    margin: float = Field(default=0.03, gt=0, le=1)
    """The score that a search for fewer dollars or steps may give up."""
    max_step_increase: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    max_cost_increase: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    interventions: Annotated[int | None, Impact.NONE] = Field(default=None, ge=0, strict=True)
    """How many findings to test in a round. `Config.interventions` gives the default."""
    milestone_attempts: Annotated[int, Impact.NONE] = Field(default=8, ge=0, strict=True)
    """In a round, for each search task with stages that no run solves."""
    children: int = Field(default=30, ge=1)
    """This and the rest are for population search."""
    crossover_every: int = Field(default=2, ge=0)
    rerun_every: int = Field(default=5, ge=0)
    label_free: bool = False

    @model_validator(mode="after")
    def _require_gate_for_objective(self) -> Self:
        if self.objective != "score" and self.gate != "replay":
            raise ValueError(f'objective = "{self.objective}" needs the default gate, so leave out gate')
        return self
