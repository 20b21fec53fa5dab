"""Lays out the chart of scores by round, in percent of the plot, so that its text keeps its size."""

import math
from dataclasses import dataclass

from harvest.report.runs import SearchRuns
from harvest.stats import paired_mean
from ledger.history import History
from ledger.records import Plan, Round

MARGIN = 4


@dataclass(frozen=True)
class AxisTick:
    """A labelled line of the score axis."""

    score: int
    y: float


@dataclass(frozen=True)
class ScorePoint:
    """One split's score in one round with its interval, and where both are drawn."""

    score: float
    interval: tuple[float, float] | None
    y: float
    ends: tuple[float, ...]


@dataclass(frozen=True)
class RoundColumn:
    """One round's place in the chart, and its two scores."""

    round: Round
    cause: Plan | None
    """The plan that made this round's harness."""
    x: float
    search: ScorePoint
    validation: ScorePoint


@dataclass(frozen=True)
class ScoreChart:
    """The chart of search and validation scores by round."""

    ticks: list[AxisTick]
    columns: list[RoundColumn]
    is_chain: bool
    """Whether each round's harness was made from the one before."""


def chart_scores(history: History, runs: SearchRuns) -> ScoreChart | None:
    rounds = sorted(history.rounds, key=lambda round: round.number)
    if not rounds:
        return None
    intervals = {(r, s): _score_interval(r, s, runs) for r in rounds for s in ("search", "validation")}
    scores = [100 * score for round in rounds for score in (round.search, round.validation)]
    scores += [100 * end for interval in intervals.values() for end in interval or ()]
    step = 10 if max(scores) - min(scores) <= 50 else 20
    bottom = max(0, step * math.floor((min(scores) - 2) / step))
    top = min(100, step * math.ceil((max(scores) + 2) / step))

    def y_position(score: float) -> float:
        return round(100 * (top - score) / (top - bottom), 2)

    def x_position(index: int) -> float:
        return round(MARGIN + (100 - 2 * MARGIN) * index / (len(rounds) - 1), 2) if len(rounds) > 1 else 50

    def score_point(round: Round, split: str) -> ScorePoint:
        score, interval = getattr(round, split), intervals[round, split]
        ends = tuple(y_position(100 * end) for end in interval or ())
        return ScorePoint(score, interval, y_position(100 * score), ends)

    causes = {r: made.plan for r in rounds if (made := history.attempt_that_made(r.harness))}
    bases = [causes[r].base if r in causes else None for r in rounds[1:]]
    ticks = [AxisTick(score, y_position(score)) for score in range(bottom, top + 1, step)]
    columns = []
    for index, r in enumerate(rounds):
        cause = causes.get(r) if r.harness != history.campaign.seed else None
        points = score_point(r, "search"), score_point(r, "validation")
        columns.append(RoundColumn(r, cause, x_position(index), *points))
    return ScoreChart(ticks, columns, bases == [r.harness for r in rounds[:-1]] and not history.variants)


def _score_interval(round: Round, split: str, runs: SearchRuns) -> tuple[float, float] | None:
    """Return Student's interval over tasks, or None if all scored alike, which says nothing of the spread."""
    means = runs.task_means(round.harness, round.epoch, split, round.recorded_at)
    if len(set(means)) < 2:
        return None
    estimate, score = paired_mean(means), getattr(round, split)
    margin = estimate.value - estimate.low
    return max(0, score - margin), min(1, score + margin)
