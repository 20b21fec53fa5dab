"""Estimates each task's change from a trial's scores so far. This steers the staged gate, and proves nothing.

The estimate assumes that a patch leaves most tasks alone. Where that is wrong, rollouts are spent less well
or a good patch is dropped; the bound on false promotions does not rest on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harvest.gates.trial import RunRequest, Side, Trial
from harvest.scoring import counted_scores

Vector = NDArray[np.float64]
Mask = NDArray[np.bool_]

PRIOR_OF_CHANGE = 0.07
PRIOR_IF_PREDICTED = 0.6
CHANGE_VARIANCE = 0.3
PRIOR_NOISE = 0.07
"""The variance of a task's score before any two of its runs have been compared."""


@dataclass(frozen=True)
class ChangeEstimate:
    """The estimated change in score, with one entry for each task."""

    change: Vector
    variance: Vector
    """The variance of `change`."""
    spread: Vector
    """How far the difference within a new pair of runs will typically land from `change`."""

    def within(self, tasks: Mask) -> "ChangeEstimate":
        """Return the estimate with every other task taken as unchanged."""
        return ChangeEstimate(self.change * tasks, self.variance * tasks, self.spread)

    def z_score(self) -> float:
        """Return the total change, in standard errors."""
        return float(self.change.sum() / np.sqrt(self.variance.sum() + 1e-12))


class TrialScores:
    """Collects the scores of a trial, and estimates each task's change from them."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.tasks = [*trial.search, *trial.validation]
        self.index = {task: number for number, task in enumerate(self.tasks)}
        in_search = np.arange(len(self.tasks)) < len(trial.search)
        self.splits = {"search": in_search, "validation": ~in_search}
        # Count, sum and sum of squares: of the incumbent, the candidate, and all incumbents so far.
        self._sums = np.zeros((3, 3, len(self.tasks)))
        self._estimate: ChangeEstimate | None = None
        self._fresh: dict[tuple[str, str], int] = {}
        self._prior = np.full(len(self.tasks), PRIOR_OF_CHANGE)
        self._prior[[self.index[task] for task in trial.predicted]] = PRIOR_IF_PREDICTED
        past = [trial.past_scores(task) for task in self.tasks]
        self._add(0, [(n, score) for n, runs in enumerate(past) if runs for score in runs[-1]])
        self._add(2, [(n, score) for n, runs in enumerate(past) for each in runs for score in each])

    def unscored_tasks(self, side: Side) -> list[str]:
        """List the tasks on which this harness has no score yet."""
        return [self.tasks[task] for task in np.flatnonzero(self._sums[int(side == "candidate"), 0] == 0)]

    def fresh_request(self, side: Side, task: str) -> RunRequest:
        """Make a request for a run that has never been asked for."""
        repeat = self._fresh[side, task] = self._fresh.get((side, task), -1) + 1
        return RunRequest(side, task, repeat, fresh=True)

    def run(self, requests: Sequence[RunRequest]) -> list[float | None]:
        """Get the runs' scores from the trial, and add them to the sums."""
        scores = self.trial.scores(requests) if requests else []
        counted: dict[Side, list[tuple[int, float]]] = {"incumbent": [], "candidate": []}
        for request, score in zip(requests, scores, strict=True):
            for value in counted_scores([score], candidate=request.side == "candidate"):
                counted[request.side].append((self.index[request.task], value))
        self._add(0, counted["incumbent"])
        self._add(1, counted["candidate"])
        self._add(2, counted["incumbent"])
        return scores

    def differences(self) -> Vector:
        """Return each task's difference of means, which is 0 until both harnesses have a score."""
        counts, totals = self._sums[:2, 0], self._sums[:2, 1]
        means = totals / np.maximum(counts, 1)
        return np.where(counts.all(axis=0), means[1] - means[0], 0.0)

    def estimate(self) -> ChangeEstimate:
        """Return the current estimate, which is cached until more scores come."""
        self._estimate = self._estimate or self._shrink_differences()
        return self._estimate

    def _shrink_differences(self) -> ChangeEstimate:
        """Shrink each difference by the odds that it is more than that task's own noise."""
        counts, totals, squares = self._sums.transpose(1, 0, 2)
        some = np.maximum(counts, 1)
        scatter = (squares - totals**2 / some)[1:].sum(axis=0)
        noise = (scatter + PRIOR_NOISE) / (some[1] + some[2] - 1)
        error = np.where(counts[:2].all(axis=0), noise * (1 / some[0] + 1 / some[1]), 1e6)
        difference, shrinkage = self.differences(), CHANGE_VARIANCE / (CHANGE_VARIANCE + error)
        evidence = np.exp(np.minimum(shrinkage * difference**2 / (2 * error), 30)) * np.sqrt(1 - shrinkage)
        changed = self._prior * evidence / (self._prior * evidence + 1 - self._prior)
        change = changed * shrinkage * difference
        variance = changed * (shrinkage * error + (shrinkage * difference) ** 2) - change**2
        return ChangeEstimate(change, variance, np.sqrt(2 * noise + variance))

    def _add(self, row: int, scores: Sequence[tuple[int, float]]) -> None:
        if scores:
            self._estimate = None
            tasks, values = map(np.array, zip(*scores, strict=True))
            for power in range(3):
                self._sums[row, power] += np.bincount(tasks, values**power, len(self.tasks))
