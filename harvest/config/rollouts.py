"""Settings for the tasks, and for where and how they run."""

from typing import Annotated, Any

from pydantic import Field

from harvest.config.impact import Impact
from harvest_core.records import FrozenModel


class EnvironmentSettings(FrozenModel):
    kind: str = "browser"
    """`browser` (MiniWoB++), `web`, `desktop`, `osworld`, `browsergym`, `external`, or a class's dotted
    path."""
    max_steps: int = Field(default=15, ge=1)
    """The most steps in an episode."""
    patience_seconds: Annotated[float, Impact.NONE] = Field(default=600, gt=0, allow_inf_nan=False)
    """How long one call to the environment may take before it counts as a fault."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The settings of that kind of environment."""
    folder: Annotated[str, Impact.NONE] = "."
    """Where paths among the options count from. `read_config` sets it to the campaign's folder."""


class TaskSettings(FrozenModel):
    split: str = "split"
    """The folder that `harvest split` wrote. It may move, but a campaign keeps the tasks that it began
    with."""


class RolloutSettings(FrozenModel):
    executor: str = "local"
    """Where episodes run: `local`, `ray`, `command`, or a class's dotted path."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The settings of that executor."""
    workers: int = Field(default=2, ge=1)
    """Episodes at once. If unset, a backbone with open weights or a set `concurrency` may get more."""
    deadline_seconds: Annotated[float, Impact.SCORE] = Field(default=900, gt=0, allow_inf_nan=False)
    """The harness's own time in an episode, without waits for the environment or the model. Past it, the
    run scores 0."""
    epoch_days: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Start a new epoch after this many days, so that old runs are not compared with new ones."""
    pause_when_broken: bool = True
    """Watch for a broken set-up. `false` scores every run as it comes, with no control runs."""
