"""A sequential test by betting, of the null hypothesis that the mean change over all tasks is at most 0.

A task is drawn by lot, and each harness runs it afresh. With c the guessed changes, q the chances of the
lot, N the number of tasks and d the difference in score,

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
    """All that is fixed before a batch is drawn."""

    chances: Vector
    centres: Vector
    stake: float

    def readings(self, tasks: NDArray[np.intp], differences: Vector) -> Vector:
        scale = len(self.chances) * self.chances[tasks]
        return np.asarray(self.centres.mean() + (differences - self.centres[tasks]) / scale)

    def reach(self, difference: float) -> Vector:
        """What each task would read, given this difference."""
        count = len(self.chances)
        return self.readings(np.arange(count), np.full(count, difference))


def plan_sampling(centres: Vector, spread: Vector, gain: float) -> SamplingPlan:
    """The lot and stake under which wealth grows fastest if the mean rose by `gain`.

    Noisy tasks are drawn more often, but none so seldom that one bad pair could take all the wealth.
    """
    weights = spread
    for _ in range(4):
        least = gain * (1 + centres) / (MAX_LOST * weights.mean())
        weights = np.sqrt(weights * np.maximum(spread, least))
    variance = float(weights.mean() * (spread**2 / weights).mean())
    return SamplingPlan(weights / weights.sum(), centres, gain / (variance + gain**2))


class BettingTest:
    def __init__(self, risk: float) -> None:
        self.goal = -math.log(risk)
        self.wealth = 0.0
        """As a logarithm, like `goal`."""
        self.won = False
        self._batches: list[Vector] = []

    def settle(self, wager: SamplingPlan, tasks: NDArray[np.intp], differences: Vector) -> None:
        """`tasks` were drawn independently by the wager's chances, and are in the order drawn."""
        readings = wager.readings(tasks, differences)
        lowest, highest = float(wager.reach(-1).min()), float(wager.reach(1).max())
        stake = min(wager.stake, MAX_LOST / -lowest)
        path = self.wealth + np.cumsum(np.log1p(stake * readings))
        self.wealth, self.won = float(path[-1]), self.won or bool(path.max() >= self.goal)
        self._batches.append(np.stack(np.broadcast_arrays(readings, stake, lowest, highest)))

    def estimate(self, confidence: float) -> Estimate:
        """The means that the same bets do not rule out. The interval holds wherever the betting stopped."""
        readings, stakes, lowest, highest = np.concatenate(self._batches, axis=1)
        goal = -math.log((1 - confidence) / 2)
        low = _least_mean(readings, stakes, lowest, goal)
        high = -_least_mean(-readings, stakes, -highest, goal)
        value = float(np.clip(np.average(readings, weights=stakes), -1, 1))
        return Estimate(value, min(low, value), max(high, value))


def _least_mean(readings: Vector, stakes: Vector, lowest: Vector, goal: float) -> float:
    """Bisect for the greatest mean that betting against would have reached the goal."""
    low, high = -1.0, 1.0
    for _ in range(14):
        mean = (low + high) / 2
        safe = np.minimum(stakes, MAX_LOST / np.maximum(mean - lowest, 1e-9))
        if np.cumsum(np.log1p(safe * (readings - mean))).max() >= goal:
            low = mean
        else:
            high = mean
    return low
