"""Compares two versions of a harness on their stored runs of the search and validation tasks."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from statistics import fmean

from harvest.gates.usage import cost_measure
from harvest.stats import Estimate, paired_mean
from ledger.records import Rollout
from ledger.replays import runs_for_means

MIN_SHARE_OF_TASKS = 0.9
"""Of a split. Faults may lose a few tasks, but a smaller part is one that a gate picked."""
TaskRuns = tuple[list[Rollout], list[Rollout]]
"""One task's runs with the first version, and with the second."""


@dataclass(frozen=True)
class ScoreChange:
    """The scores of two versions on the same tasks. The interval is at 95%."""

    tasks: int
    before: float
    after: float
    change: Estimate
    rose: int
    fell: int

    @property
    def is_clear_gain(self) -> bool:
        return self.change.low > 0


@dataclass(frozen=True)
class VersionChange:
    """How a second version differs from a first: in score, and in what a run takes."""

    search: ScoreChange | None
    validation: ScoreChange | None
    overall: ScoreChange
    """Over the splits that both versions ran."""
    steps: tuple[float, float]
    cost: tuple[float, float]
    """Of a run's model calls, in `cost_unit`."""
    cost_unit: str
    runs: int
    crashed: tuple[int, int]


class StoredScores:
    """The runs of the search and validation tasks that score each version."""

    def __init__(
        self, rollouts: Sequence[Rollout], search: Collection[str], validation: Collection[str]
    ) -> None:
        self._splits = sorted(search), sorted(validation)
        self._epochs = sorted({rollout.epoch for rollout in rollouts}, reverse=True)
        self._runs = defaultdict[tuple[int, str, str], list[Rollout]](list)
        for run in runs_for_means([rollout for rollout in rollouts if rollout.draw != "test"]):
            self._runs[run.epoch, run.harness, run.task_id].append(run)

    def compare(self, before: str, after: str) -> VersionChange | None:
        """Compare two versions in the latest epoch of those where they share most tasks, if there is one."""
        by_epoch = [[self._paired(e, before, after, tasks) for tasks in self._splits] for e in self._epochs]
        search, validation = max(by_epoch, key=lambda both: sum(map(len, both)), default=([], []))
        if not (tasks := search + validation):
            return None
        old, new = ([run for task in tasks for run in task[side]] for side in (0, 1))
        dollars = [run.usage.dollars for run in old + new]
        return VersionChange(
            search=_score_change(search) if search else None,
            validation=_score_change(validation) if validation else None,
            overall=_score_change(tasks),
            steps=_means(tasks, lambda run: run.steps),
            cost=_means(tasks, cost_measure(old + new)),
            cost_unit="dollars" if None not in dollars and any(dollars) else "tokens",
            runs=len(new),
            crashed=(_count_crashed(old), _count_crashed(new)),
        )

    def _paired(self, epoch: int, before: str, after: str, tasks: Sequence[str]) -> list[TaskRuns]:
        both = [(self._runs[epoch, before, task], self._runs[epoch, after, task]) for task in tasks]
        shared = [task for task in both if all(task)]
        return shared if len(shared) >= MIN_SHARE_OF_TASKS * len(tasks) else []


def _means(tasks: Sequence[TaskRuns], measure: Callable[[Rollout], float]) -> tuple[float, float]:
    before, after = (fmean(fmean(map(measure, task[side])) for task in tasks) for side in (0, 1))
    return before, after


def _score_change(tasks: Sequence[TaskRuns]) -> ScoreChange:
    means = [_means([task], lambda run: run.score) for task in tasks]
    changes = [round(after - before, 9) for before, after in means]
    before, after = _means(tasks, lambda run: run.score)
    rose, fell = sum(change > 0 for change in changes), sum(change < 0 for change in changes)
    return ScoreChange(len(tasks), before, after, paired_mean(changes), rose, fell)


def _count_crashed(runs: Sequence[Rollout]) -> int:
    return sum(run.status != "completed" for run in runs)
