"""A sequential test by betting, of the null hypothesis that the mean change over all tasks is at most 0.

A task is drawn at random, and each harness runs it afresh. With c the estimated changes, q the sampling
probabilities, N the number of tasks and d the difference in score,

    x = mean(c) + (d - c[task]) / (N q[task])

has the true mean change as its expectation, whatever c and q are. Wealth starts at 1 and is multiplied by
1 + stake * x, with c, q and the stake fixed before the draw. Under the null it is a nonnegative
supermartingale, so by Ville's inequality it ever reaches 1 / risk with a chance of at most `risk`.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harvest.gates.scores import Vector
from harvest.stats import Estimate

MAX_LOST = 0.8
"""The share of its wealth that the test may lose on one pair of runs."""


@dataclass(frozen=True)
class SamplingPlan:
    """The sampling probabilities, estimated changes and stake, all fixed before a batch is drawn."""

    probabilities: Vector
    centres: Vector
    stake: float

    def observations(self, tasks: NDArray[np.intp], differences: Vector) -> Vector:
        """Return x, the unbiased estimate of the mean change, for each pair of runs."""
        scale = len(self.probabilities) * self.probabilities[tasks]
        return np.asarray(self.centres.mean() + (differences - self.centres[tasks]) / scale)

    def observations_if(self, difference: float) -> Vector:
        """Return the x that each task would give with this difference in score."""
        count = len(self.probabilities)
        return self.observations(np.arange(count), np.full(count, difference))


def plan_sampling(centres: Vector, spread: Vector, gain: float) -> SamplingPlan:
    """Choose the probabilities and stake under which wealth grows fastest if the mean rose by `gain`.

    Noisy tasks are drawn more often, but none so seldom that one bad pair could take all the wealth.
    """
    weights = spread
    for _ in range(4):
        least = gain * (1 + centres) / (MAX_LOST * weights.mean())
        weights = np.sqrt(weights * np.maximum(spread, least))
    variance = float(weights.mean() * (spread**2 / weights).mean())
    return SamplingPlan(weights / weights.sum(), centres, gain / (variance + gain**2))


class BettingTest:
    """The state of the sequential test. `won` becomes true once it rejects the null hypothesis."""

    def __init__(self, risk: float) -> None:
        self.goal = -math.log(risk)
        self.wealth = 0.0
        """As a logarithm, like `goal`."""
        self.won = False
        self._batches: list[Vector] = []

    def update(self, plan: SamplingPlan, tasks: NDArray[np.intp], differences: Vector) -> None:
        """Bet on a batch of pairs. `tasks` were drawn independently under the plan, and are in that order."""
        observations = plan.observations(tasks, differences)
        lowest, highest = float(plan.observations_if(-1).min()), float(plan.observations_if(1).max())
        stake = min(plan.stake, MAX_LOST / -lowest)
        path = self.wealth + np.cumsum(np.log1p(stake * observations))
        self.wealth, self.won = float(path[-1]), self.won or bool(path.max() >= self.goal)
        self._batches.append(np.stack(np.broadcast_arrays(observations, stake, lowest, highest)))

    def estimate(self, confidence: float) -> Estimate:
        """Return the mean change, with a confidence interval that holds wherever the test stopped."""
        observations, stakes, lowest, highest = np.concatenate(self._batches, axis=1)
        goal = -math.log((1 - confidence) / 2)
        low = _lower_bound(observations, stakes, lowest, goal)
        high = -_lower_bound(-observations, stakes, -highest, goal)
        value = float(np.clip(np.average(observations, weights=stakes), -1, 1))
        return Estimate(value, min(low, value), max(high, value))


def _lower_bound(observations: Vector, stakes: Vector, lowest: Vector, goal: float) -> float:
    """Bisect for the greatest mean that betting against would have reached the goal."""
    low, high = -1.0, 1.0
    for _ in range(14):
        mean = (low + high) / 2
        safe = np.minimum(stakes, MAX_LOST / np.maximum(mean - lowest, 1e-9))
        if np.cumsum(np.log1p(safe * (observations - mean))).max() >= goal:
            low = mean
        else:
            high = mean
    return low
