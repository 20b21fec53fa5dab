"""The score by round, laid out in percent of the plot so that its text keeps its size on any screen."""

import math
from dataclasses import dataclass

from harvest.report.runs import SearchRuns
from harvest.stats import paired_mean
from ledger.history import History
from ledger.records import Plan, Round

MARGIN = 4


@dataclass(frozen=True)
class Tick:
    score: int
    y: float


@dataclass(frozen=True)
class Mark:
    score: float
    interval: tuple[float, float] | None
    y: float
    ends: tuple[float, ...]


@dataclass(frozen=True)
class Column:
    round: Round
    cause: Plan | None
    """The plan that made this round's harness."""
    x: float
    search: Mark
    validation: Mark


@dataclass(frozen=True)
class ScoreChart:
    ticks: tuple[Tick, ...]
    columns: tuple[Column, ...]
    is_chain: bool
    """Whether each round's harness was made from the one before."""


def chart_scores(history: History, runs: SearchRuns) -> ScoreChart | None:
    rounds = sorted(history.rounds, key=lambda round: round.number)
    if not rounds:
        return None
    intervals = {(r, split): _interval(r, split, runs) for r in rounds for split in ("search", "validation")}
    scores = [100 * score for round in rounds for score in (round.search, round.validation)]
    scores += [100 * end for interval in intervals.values() for end in interval or ()]
    step = 10 if max(scores) - min(scores) <= 50 else 20
    bottom = max(0, step * math.floor((min(scores) - 2) / step))
    top = min(100, step * math.ceil((max(scores) + 2) / step))

    def y(score: float) -> float:
        return round(100 * (top - score) / (top - bottom), 2)

    def x(index: int) -> float:
        return round(MARGIN + (100 - 2 * MARGIN) * index / (len(rounds) - 1), 2) if len(rounds) > 1 else 50

    def mark(round: Round, split: str) -> Mark:
        score, interval = getattr(round, split), intervals[round, split]
        return Mark(score, interval, y(100 * score), tuple(y(100 * end) for end in interval or ()))

    causes = {r: made.plan for r in rounds if (made := history.attempt_that_made(r.harness))}
    bases = [causes[r].base if r in causes else None for r in rounds[1:]]
    return ScoreChart(
        tuple(Tick(score, y(score)) for score in range(bottom, top + 1, step)),
        tuple(
            Column(
                r,
                causes.get(r) if r.harness != history.campaign.seed else None,
                x(index),
                mark(r, "search"),
                mark(r, "validation"),
            )
            for index, r in enumerate(rounds)
        ),
        bases == [r.harness for r in rounds[:-1]] and not history.variants,
    )


def _interval(round: Round, split: str, runs: SearchRuns) -> tuple[float, float] | None:
    """Student's, over tasks. None where they all scored alike, which says nothing of the spread."""
    means = runs.task_means(round.harness, round.epoch, split, round.recorded_at)
    if len(set(means)) < 2:
        return None
    estimate, score = paired_mean(means), getattr(round, split)
    margin = estimate.value - estimate.low
    return max(0, score - margin), min(1, score + margin)
