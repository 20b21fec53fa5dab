"""Chooses and plays control runs, which repeat an earlier run to learn whether the set-up works."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from harvest.records import Task
from harvest.rollout.health.log import MIN_RUNS, RunLog, Scope
from harvest.rollout.ordering import domains_in_turn
from ledger.records import Rollout

MAX_CONTROLS = 8
"""For one suspicion."""
RunTest = Callable[[Rollout], bool]


@dataclass(frozen=True)
class Spoiled:
    """Runs that were made while the set-up was broken."""

    runs: Sequence[Rollout]
    scope: Scope
    ongoing: bool
    ever_worked: bool = True


@dataclass(frozen=True)
class FailedControls:
    """Control runs that all failed, and how surprising that is. It has none if one passed."""

    runs: Sequence[Rollout] = ()
    surprise: float = 0.0


@dataclass(frozen=True)
class Controls:
    """`repeat` plays a run again as a control and adds it to the log. It gives None after faults."""

    log: RunLog
    tasks: Mapping[str, Task]
    """Those that may be played, by id."""
    repeat: Callable[[Rollout, Task], Rollout | None]

    def all_are(self, is_bad: RunTest, runs: Sequence[Rollout], times: int = 1) -> bool:
        """Repeat the runs in turn, so many times in all. Return False as soon as one is not bad."""
        controls = (self.repeat(run, self.tasks[run.task_id]) for run in islice(cycle(runs), times))
        return all(is_bad(control) for control in controls if control)

    def reliable_runs(self, scope: Scope) -> list[Rollout]:
        """List passed runs of different tasks, the surest to pass again first, with domains taking turns."""
        chance = self.log.rates.own_chance
        passed = [run for run in self.log.runs(scope) if run.score and not run.source]
        passed = [run for run in passed if run.task_id in self.tasks]
        best = sorted({run.task_id: run for run in sorted(passed, key=chance)}.values(), key=chance)
        return domains_in_turn(best[::-1][: 2 * MAX_CONTROLS], lambda run: run.domain)

    def repeat_passes(self, scope: Scope) -> FailedControls:
        """Repeat runs that passed, until one passes again."""
        before = len(self.log.runs())
        if not self.all_are(lambda run: run.score == 0, self.reliable_runs(scope), MAX_CONTROLS):
            return FailedControls()
        failed = self.log.runs()[before:]
        return FailedControls(failed, self.log.rates.surprise(failed).own)

    def widen(self, scope: Scope, is_bad: RunTest) -> Scope:
        """Return None if the other domains are broken too, or else the domain that is."""
        others = [run for run in self.reliable_runs(None) if scope not in (None, run.domain)]
        return None if others and self.all_are(is_bad, others, MIN_RUNS) else scope
