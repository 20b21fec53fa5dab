"""What a gate may ask about a candidate, and what it answers. It never sees how rollouts are made."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from harvest.stats import Estimate
from ledger.records import CheckResult

Arm = Literal["incumbent", "candidate"]
Stage = Literal["predicted", "survey", "confirmation"]


@dataclass(frozen=True)
class RunRequest:
    arm: Arm
    task: str
    repeat: int
    fresh: bool = False
    """From this trial's own draw, which nothing outside the trial has seen."""


class Trial(Protocol):
    """One candidate against the incumbent."""

    search: Sequence[str]
    validation: Sequence[str]
    repeats: int
    predicted: Sequence[str]
    """The search tasks on which the plan predicts a change. A person's edit has none."""
    infeasible: Collection[str]
    name: str
    """Seeds the gate's lots, so that a resume draws the same ones."""

    def past(self, task: str) -> Sequence[Sequence[float]]:
        """Scores from before this trial: a list for each harness that has led, the incumbent's last."""

    def scores(self, asks: Sequence[RunRequest]) -> list[float | None]:
        """A score for each, or None for a fault that stayed. Asking again costs nothing."""

    def behaviour(self) -> CheckResult:
        """The behaviour gate, on `repeats` runs of the predicted tasks."""


@dataclass(frozen=True)
class TrialResult:
    rulings: tuple[CheckResult, ...]
    search_change: float | None = None
    validation_change: float | None = None
    estimate: Estimate | None = None
    """The change in the mean over all tasks, or over the predicted ones if it ended at that stage."""
    stage: Stage | None = None
    """Where the staged gate ended."""

    @property
    def promote(self) -> bool:
        return all(ruling.passed for ruling in self.rulings)


def paired_means(incumbent: Sequence[float | None], candidate: Sequence[float | None]) -> tuple[float, float]:
    """One task's two means. A fault counts against the candidate, so it can never be a gain."""
    known = [score for score in incumbent if score is not None]
    if not known and all(score is None for score in candidate):
        return 0.0, 0.0  # broken for both, so it says nothing
    return sum(known) / len(known) if known else 1.0, sum(score or 0.0 for score in candidate) / len(
        candidate
    )


def paired_change(incumbent: Sequence[float | None], candidate: Sequence[float | None]) -> float:
    before, after = paired_means(incumbent, candidate)
    return after - before
