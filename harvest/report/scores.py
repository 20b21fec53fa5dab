"""Lays out the chart of scores by round, in percent of the plot, so that its text keeps its size."""

import math
from collections.abc import Mapping, Sequence

from harvest.stats import paired_mean
from ledger.history import History

MARGIN = 4


class ScoreChart:
    """The chart of search and validation scores by round, for a campaign that has at least one round."""

    def __init__(self, history: History, task_means: Mapping[tuple[int, str], Sequence[float]]) -> None:
        self.rounds = rounds = sorted(history.rounds, key=lambda round: round.number)
        self.intervals = {
            (r.number, s): _interval(getattr(r, s), task_means.get((r.number, s), ()))
            for r in rounds
            for s in ("search", "validation")
        }
        scores = [100 * score for round in rounds for score in (round.search, round.validation)]
        scores += [100 * end for interval in self.intervals.values() for end in interval or ()]
        step = 10 if max(scores) - min(scores) <= 50 else 20
        self._bottom = max(0, step * math.floor((min(scores) - 2) / step))
        self._top = min(100, step * math.ceil((max(scores) + 2) / step))
        self.ticks = range(self._bottom, self._top + 1, step)
        plans = {r.number: made.plan for r in rounds if (made := history.attempt_that_made(r.harness))}
        self.causes = {
            r.number: plans[r.number]
            for r in rounds
            if r.number in plans and r.harness != history.campaign.seed
        }
        """The plan that made each round's harness, by the round's number."""
        bases = [plans[r.number].base if r.number in plans else None for r in rounds[1:]]
        self.is_chain = bases == [r.harness for r in rounds[:-1]] and not history.variants
        """Whether each round's harness was made from the one before."""

    def x_position(self, index: int) -> float:
        gaps = len(self.rounds) - 1
        return round(MARGIN + (100 - 2 * MARGIN) * index / gaps, 2) if gaps else 50

    def y_position(self, percent: float) -> float:
        return round(100 * (self._top - percent) / (self._top - self._bottom), 2)


def _interval(score: float, means: Sequence[float]) -> tuple[float, float] | None:
    """Return Student's interval over tasks, or None if all scored alike, which says nothing of the spread."""
    if len(set(means)) < 2:
        return None
    estimate = paired_mean(means, floor=0)
    shift = score - estimate.value
    return max(0, estimate.low + shift), min(1, estimate.high + shift)
