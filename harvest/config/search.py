"""Settings for the search."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from harvest.config.impact import Impact
from harvest.records import GateName
from harvest_core.records import FrozenModel


class SearchSettings(FrozenModel):
    strategy: str = "rounds"
    """`rounds`, which is the paper's search; `population`; or a class's dotted path."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The settings of a strategy of your own."""
    gate: GateName = "replay"
    """The utility gate: `replay`, `paper` or `staged`."""
    repeats: int = Field(default=3, ge=1)
    """Runs of each task (the paper's K)."""
    rounds: int = Field(default=10, ge=1)
    """Stop after this many promotions (the paper's B)."""
    attempts: int = Field(default=5, ge=1)
    """Stop after this many rejections in a row (the paper's P)."""
    probes: Annotated[int, Impact.NONE] = Field(default=6, ge=0, strict=True)
    """Live runs of its drafts that a model as Engineer may ask for, in one attempt."""
    risk: float = Field(default=0.33, gt=0, le=0.5)
    """A bound on the chance of confirming a useless patch. The default gate's is never above 0.05."""
    objective: Literal["score", "dollars", "steps"] = "score"
    """`score`; or `dollars` or `steps`, to reach the same score with fewer. Those need the default gate."""
    margin: float = Field(default=0.03, gt=0, le=1)
    """The score that a search for fewer dollars or steps may give up."""
    max_step_increase: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """Reject a candidate whose mean steps per run rise by more than this share, such as 0.25."""
    max_cost_increase: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """The same for its dollars, or for its tokens if the backbone is free or unpriced."""
    interventions: Annotated[int | None, Impact.NONE] = Field(default=None, ge=0, strict=True)
    """Findings to test by intervention in a round. By default 6, or 0 for the built-in Analyst."""
    milestone_attempts: Annotated[int, Impact.NONE] = Field(default=8, ge=0, strict=True)
    """Further attempts in a round, for each search task with stages that no run solves."""
    children: int = Field(default=30, ge=1)
    """Population search stops after this many children."""
    crossover_every: int = Field(default=2, ge=0)
    """In population search, one attempt in this many is a crossover. 0 means none."""
    rerun_every: int = Field(default=5, ge=0)
    """After this many children, population search scores the fittest three again. 0 means never."""
    label_free: bool = False
    """In population search, show the Engineer runs without their scores."""

    @model_validator(mode="after")
    def _require_gate_for_objective(self) -> Self:
        if self.objective != "score" and self.gate != "replay":
            raise ValueError(f'objective = "{self.objective}" needs the default gate, so leave out gate')
        return self
