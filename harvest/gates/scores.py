"""A running guess at how each task changed. It steers the staged gate, and proves nothing.

The guess assumes that a patch leaves most tasks alone. Where that is wrong, rollouts are spent less well
or a good patch is dropped; the bound on false promotions does not rest on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harvest.gates.trial import Arm, RunRequest, Trial

Vector = NDArray[np.float64]
Mask = NDArray[np.bool_]

CHANCE_OF_CHANGE = 0.07
CHANCE_IF_PREDICTED = 0.6
CHANGE_VARIANCE = 0.3
FIRST_NOISE = 0.07
"""The variance of a task's score before any two of its runs have been compared."""


@dataclass(frozen=True)
class ChangeEstimate:
    """One entry for each task."""

    change: Vector
    doubt: Vector
    """The variance of `change`."""
    spread: Vector
    """How far the difference within a new pair of runs will typically land from `change`."""

    def within(self, tasks: Mask) -> "ChangeEstimate":
        """With every other task taken as unchanged."""
        return ChangeEstimate(self.change * tasks, self.doubt * tasks, self.spread)

    def standard_score(self) -> float:
        """The total change, in standard errors."""
        return float(self.change.sum() / np.sqrt(self.doubt.sum() + 1e-12))


class TrialScores:
    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.tasks = [*trial.search, *trial.validation]
        self.index = {task: number for number, task in enumerate(self.tasks)}
        in_search = np.arange(len(self.tasks)) < len(trial.search)
        self.splits = {"search": in_search, "validation": ~in_search}
        # Count, sum and sum of squares: of the incumbent, the candidate, and every harness that has led.
        self._sums = np.zeros((3, 3, len(self.tasks)))
        self._guess: ChangeEstimate | None = None
        self._fresh: dict[tuple[str, str], int] = {}
        self._chance = np.full(len(self.tasks), CHANCE_OF_CHANGE)
        self._chance[[self.index[task] for task in trial.predicted]] = CHANCE_IF_PREDICTED
        past = [trial.past(task) for task in self.tasks]
        self._add(0, [(n, score) for n, runs in enumerate(past) if runs for score in runs[-1]])
        self._add(2, [(n, score) for n, runs in enumerate(past) for each in runs for score in each])

    def unknown(self, arm: Arm) -> list[str]:
        """The tasks on which this harness has no score yet."""
        return [self.tasks[task] for task in np.flatnonzero(self._sums[int(arm == "candidate"), 0] == 0)]

    def fresh(self, arm: Arm, task: str) -> RunRequest:
        """A run that has never been asked for."""
        repeat = self._fresh[arm, task] = self._fresh.get((arm, task), -1) + 1
        return RunRequest(arm, task, repeat, fresh=True)

    def run(self, asks: Sequence[RunRequest]) -> list[float | None]:
        """Get the scores and count them. A candidate's fault counts as 0, and an incumbent's is left out."""
        scores = self.trial.scores(asks) if asks else []
        found = [(ask.arm, self.index[ask.task], score) for ask, score in zip(asks, scores, strict=True)]
        old = [(task, score) for arm, task, score in found if arm == "incumbent" and score is not None]
        self._add(0, old)
        self._add(2, old)
        self._add(1, [(task, score or 0.0) for arm, task, score in found if arm == "candidate"])
        return scores

    def differences(self) -> Vector:
        """Each task's plain difference of means; 0 until both harnesses have a score."""
        counts, totals = self._sums[:2, 0], self._sums[:2, 1]
        means = totals / np.maximum(counts, 1)
        return np.where(counts.all(axis=0), means[1] - means[0], 0.0)

    def guess(self) -> ChangeEstimate:
        self._guess = self._guess or self._weigh()
        return self._guess

    def _weigh(self) -> ChangeEstimate:
        """Shrink each difference by the odds that it is more than that task's own noise."""
        counts, totals, squares = self._sums.transpose(1, 0, 2)
        some = np.maximum(counts, 1)
        scatter = (squares - totals**2 / some)[1:].sum(axis=0)
        noise = (scatter + FIRST_NOISE) / (some[1] + some[2] - 1)
        error = np.where(counts[:2].all(axis=0), noise * (1 / some[0] + 1 / some[1]), 1e6)
        difference, trust = self.differences(), CHANGE_VARIANCE / (CHANGE_VARIANCE + error)
        evidence = np.exp(np.minimum(trust * difference**2 / (2 * error), 30)) * np.sqrt(1 - trust)
        changed = self._chance * evidence / (self._chance * evidence + 1 - self._chance)
        change = changed * trust * difference
        doubt = changed * (trust * error + (trust * difference) ** 2) - change**2
        return ChangeEstimate(change, doubt, np.sqrt(2 * noise + doubt))

    def _add(self, row: int, scores: Sequence[tuple[int, float]]) -> None:
        if scores:
            self._guess = None
            tasks, values = map(np.array, zip(*scores, strict=True))
            for power in range(3):
                self._sums[row, power] += np.bincount(tasks, values**power, len(self.tasks))
