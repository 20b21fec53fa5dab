"""Measures how surprising a streak of failed runs is, given all the other runs of the epoch.

Surprise is the negative logarithm of a chance: 3 is about one in 20, and 7 one in 1,000.
"""

import contextlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ledger.records import Rollout

DOUBT = 3.5
"""Calls for a control run before scores are handed out."""
ALARM = 7.0
"""Interrupts the episodes in flight."""
PROOF = 9.0
"""Sets runs aside, although the set-up works by now."""
BROKEN = 12.0
"""Pauses, once control runs have failed too."""
PRIOR_FLAKINESS, PRIOR_WEIGHT = 1 / 3, 3
MIN_FLAKINESS = 0.08
"""A sample with no flaky task does not show that there is none."""
GUESSING_ODDS = 0.25
"""That the agent passes all tasks of a domain by chance, at one rate, before any run is seen."""
MIXED_SHARE = 0.2
"""Otherwise, the share of tasks that a harness neither always passes nor always fails."""


@dataclass(frozen=True)
class Surprise:
    """A streak's surprise, by what it rests on. Each figure includes the one before."""

    own: float
    """Runs whose harness passed the same task at another time."""
    by_task: float
    """Also the runs whose task only other harnesses have passed."""
    total: float
    """Also the first runs of a task, by the pass rate of its domain."""


@dataclass
class _Tally:
    runs: int = 0
    passes: int = 0


class PassRates:
    """Counts passes by harness, task and domain, to predict whether a run passes. Any score above 0 does."""

    def __init__(self) -> None:
        self._tallies: dict[tuple[str, ...], _Tally] = defaultdict(_Tally)
        self._repeated_passes = self._failed_repeats = 0.0

    def add(self, run: Rollout, sign: int = 1) -> None:
        """Count a run, or with a sign of -1 take it out again."""
        if run.source:  # it was chosen for how another run went, and began in the middle of that
            return
        pair = self._tallies[run.harness, run.task_id]
        self._count_repeats(pair, -1)
        for key in ((), (run.harness,), (run.harness, run.task_id), ("", run.task_id), ("", "", run.domain)):
            self._tallies[key].runs += sign
            self._tallies[key].passes += sign * (run.score > 0)
        self._count_repeats(pair, 1)

    @property
    def flakiness(self) -> float:
        """The chance that a harness fails a task that it has passed once."""
        failed = self._failed_repeats + PRIOR_FLAKINESS * PRIOR_WEIGHT
        return max(MIN_FLAKINESS, failed / (self._repeated_passes + PRIOR_WEIGHT))

    def own_chance(self, run: Rollout) -> float:
        """Return the chance that the run's harness passes its task, or 0 if it never has."""
        pair = self._tallies[run.harness, run.task_id]
        return (1 - self.flakiness) * (pair.passes + 1) / (pair.runs + 1) if pair.passes else 0

    def chances(self, streak: Sequence[Rollout]) -> list[Surprise]:
        """Return the chance that each run had of passing, by what it rests on. The streak is no evidence."""
        with self._without(streak):
            steady, everyone = 1 - self.flakiness, self._tallies[()]
            # A harness that has done worse than the rest is expected to go on doing so.
            strength = {
                harness: min(1, _rate(self._tallies[harness,], 1, 1) / _rate(everyone, 1, 1))
                for harness in {run.harness for run in streak}
            }
            task_rate = {run.task_id: _rate(self._tallies["", run.task_id], 0, 0) for run in streak}
            known = {run.task_id for run in streak if self._tallies["", run.task_id].runs}
            domains = {run.domain: _Tally(**vars(self._tallies["", "", run.domain])) for run in streak}
            found, failed = [], Counter[tuple[str, str]]()
            for number, run in enumerate(streak):
                pair, earlier = self._tallies[run.harness, run.task_id], failed[run.harness, run.task_id]
                if run.source:
                    found.append(Surprise(0, 0, 0))
                    continue
                if pair.runs or earlier:
                    own = steady * (pair.passes + 1) / (pair.runs + earlier + 1) if pair.passes else 0
                    found.append(Surprise(own, own, own))
                elif run.task_id in known:
                    borrowed = steady * task_rate[run.task_id] * strength[run.harness]
                    found.append(Surprise(0, borrowed, borrowed))
                else:
                    overall = everyone.passes / (everyone.runs + number + 2)
                    found.append(
                        Surprise(0, 0, _rate(domains[run.domain], overall, 2) * strength[run.harness])
                    )
                failed[run.harness, run.task_id] += 1
                domains[run.domain].runs += 1
        return found

    def surprise(self, streak: Sequence[Rollout]) -> Surprise:
        """Return the surprise of all these runs failing."""
        chances = self.chances(streak)
        return Surprise(
            own=-sum(math.log1p(-each.own) for each in chances),
            by_task=-sum(math.log1p(-each.by_task) for each in chances),
            total=-sum(math.log1p(-each.total) for each in chances),
        )

    def _count_repeats(self, pair: _Tally, sign: int) -> None:
        if pair.runs > 1:
            self._repeated_passes += sign * pair.passes
            self._failed_repeats += sign * pair.passes * (pair.runs - pair.passes) / (pair.runs - 1)

    @contextlib.contextmanager
    def _without(self, runs: Sequence[Rollout]) -> Iterator[None]:
        for run in runs:
            self.add(run, -1)
        try:
            yield
        finally:
            for run in runs:
                self.add(run)


def surprise_if_guessing(streak: Sequence[Rollout], runs: Sequence[Rollout]) -> float:
    """Return the surprise of the agent guessing in all these runs, and of it then failing the streak.

    `PassRates` takes each task for steady unless that very task has failed, so it overrates a streak in a
    domain that the agent passes by chance. No streak is more surprising than this explanation of it.
    """
    failed, pairs = {run.id for run in streak}, defaultdict[tuple[str, str], _Tally](_Tally)
    for run in runs:
        if not run.source and run.id not in failed:
            pairs[run.harness, run.task_id].runs += 1
            pairs[run.harness, run.task_id].passes += run.score > 0
    passes, count = sum(each.passes for each in pairs.values()), sum(each.runs for each in pairs.values())
    guessing = math.log(GUESSING_ODDS) + _log_chance_at_one_rate(passes, count)
    apart = sum(map(_log_chance_at_own_rate, pairs.values()))
    log_total = max(guessing, apart) + math.log1p(math.exp(-abs(guessing - apart)))
    with_streak = _log_chance_at_one_rate(passes, count + sum(not run.source for run in streak))
    return log_total - math.log(GUESSING_ODDS) - with_streak


def _log_chance_at_own_rate(pair: _Tally) -> float:
    """Return the logarithm of the chance of a harness's outcomes on a task that is likely to be steady."""
    mixed = math.log(MIXED_SHARE) + _log_chance_at_one_rate(pair.passes, pair.runs)
    return math.log((1 - MIXED_SHARE) / 2 + math.exp(mixed)) if pair.passes in (0, pair.runs) else mixed


def _log_chance_at_one_rate(passes: int, runs: int) -> float:
    """Return the logarithm of the chance of these outcomes, in their order, if any pass rate is as likely."""
    return math.lgamma(passes + 1) + math.lgamma(runs - passes + 1) - math.lgamma(runs + 2)


def _rate(tally: _Tally, prior: float, weight: float) -> float:
    return (tally.passes + prior * weight) / (tally.runs + weight) if tally.runs + weight else 0
