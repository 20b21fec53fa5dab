"""Compares the seed with the selected harness, on the runs that the search made of both."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean

from harvest.stats import Estimate, paired_mean
from ledger.records import Rollout


@dataclass(frozen=True)
class TaskChange:
    """One task's mean score with the seed and with the selected harness."""

    task_id: str
    before: float
    after: float


@dataclass(frozen=True)
class SplitChange:
    """One split's scores with the seed and with the selected harness."""

    name: str
    tasks: int
    before: float
    after: float
    change: Estimate
    rose: int
    fell: tuple[TaskChange, ...]
    """The largest fall first."""


def compare_split(
    name: str, tasks: Collection[str], rollouts: Sequence[Rollout], seed: str, selected: str
) -> SplitChange | None:
    """Compare the two within one epoch: the latest of those in which both ran most tasks."""
    scores: dict[tuple[int, str, str], list[float]] = defaultdict(list)
    for rollout in rollouts:
        if rollout.draw != "test":
            scores[rollout.epoch, rollout.harness, rollout.task_id].append(rollout.score)
    by_epoch = [
        [
            TaskChange(task, fmean(scores[epoch, seed, task]), fmean(scores[epoch, selected, task]))
            for task in sorted(tasks)
            if (epoch, seed, task) in scores and (epoch, selected, task) in scores
        ]
        for epoch in sorted({rollout.epoch for rollout in rollouts}, reverse=True)
    ]
    if not (pairs := max(by_epoch, key=len, default=None)):
        return None
    return SplitChange(
        name=name,
        tasks=len(pairs),
        before=fmean(pair.before for pair in pairs),
        after=fmean(pair.after for pair in pairs),
        change=paired_mean([pair.after - pair.before for pair in pairs]),
        rose=sum(pair.after > pair.before for pair in pairs),
        fell=tuple(sorted((p for p in pairs if p.after < p.before), key=lambda p: p.after - p.before)),
    )


def count_validation_uses(validation: Collection[str], rollouts: Sequence[Rollout]) -> int:
    """Return the most harness versions that any validation task has scored, over all campaigns."""
    tasks = set(validation)
    seen = {(rollout.task_id, rollout.harness) for rollout in rollouts if rollout.task_id in tasks}
    return max(Counter(task for task, _ in seen).values(), default=0)
