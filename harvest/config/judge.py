"""Settings for the judge."""

from typing import Literal

from pydantic import Field

from harvest.config.paths import PathText
from harvest.config.specs import ModelSpec
from harvest_core.records import FrozenModel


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
