"""How rollouts become a score, and in particular how a fault counts.

A fault has no score, so it is left out. The one exception is a candidate that is to beat another harness:
its faults count as 0, so that a fault can never look like a gain.
"""

from collections.abc import Iterable, Sequence
from statistics import fmean

from harvest.errors import OutageError
from ledger.records import Rollout

Scores = Sequence[float | None]
"""The scores of one task's runs, with None for a fault."""
Runs = Sequence[Sequence[Rollout | None]]
"""The rollouts of each task, with None for a fault."""


def scores_of(rollouts: Iterable[Rollout | None]) -> list[float | None]:
    return [rollout.score if rollout else None for rollout in rollouts]


def counted_scores(scores: Scores, *, candidate: bool = False) -> list[float]:
    """Return the scores that count toward a mean."""
    return [score or 0.0 for score in scores if candidate or score is not None]


def mean_score(runs: Runs, *, candidate: bool = False) -> float:
    """Return the mean of the tasks' means. Raises OutageError if no score counts."""
    counted = (counted_scores(scores_of(task), candidate=candidate) for task in runs)
    if not (means := [fmean(scores) for scores in counted if scores]):
        raise OutageError("No task of a split could be run. See records.faults, fix the cause and run again.")
    return fmean(means)


def paired_means(incumbent: Scores, candidate: Scores) -> tuple[float, float]:
    """Return both harnesses' means on one task.

    If only faults are known of the incumbent, it is taken to pass. If of both, the task shows no change.
    """
    before, after = counted_scores(incumbent), counted_scores(candidate, candidate=True)
    if not before and not counted_scores(candidate):
        return 0.0, 0.0
    return sum(before) / len(before) if before else 1.0, sum(after) / len(after)


def paired_change(incumbent: Scores, candidate: Scores) -> float:
    """Return the candidate's mean on one task, less the incumbent's."""
    before, after = paired_means(incumbent, candidate)
    return after - before


def scored_in_all(arms: Sequence[Runs]) -> list[int]:
    """Return the positions of the tasks on which every arm has a score, so that the arms can be paired."""
    by_task = enumerate(zip(*arms, strict=True))
    return [index for index, task in by_task if all(counted_scores(scores_of(runs)) for runs in task)]
