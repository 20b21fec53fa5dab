"""Checks streaks of failed runs that show no symptom, as when a verifier breaks or an application is down."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import cycle, dropwhile, groupby, islice, takewhile

from harvest.rollout.health.controls import MAX_CONTROLS, Controls, FailedControls, Spoiled
from harvest.rollout.health.log import MIN_RUNS, RECENT_RUNS, RunLog, Scope, count_tasks
from harvest.rollout.health.surprise import ALARM, BROKEN, DOUBT, PROOF, Surprise, surprise_if_guessing
from ledger.records import CONTROL, Rollout

LONG_STREAK = 24
"""So many failures in a row get a control run, however little they surprise."""
CONTINUED_STREAK = 10
"""So do so many that continue a recording, as nothing predicts their scores. A harness's first few do too."""
MAX_FAILED_CONTROLS = 2 * MAX_CONTROLS
"""Before a streak is left in doubt. Each control is likely to clear one that is only bad luck."""
MIN_CHANCE = 0.2
"""A run that is less likely to pass is of no use as a control."""
ZERO_TASKS, ZERO_RUNS = 20, 80
"""If nothing has ever passed, so many tasks pause it: at the end of a request, or after so many runs.

So many failed runs in a row also pause it if some passed before, and now fail as controls."""


@dataclass(frozen=True)
class StreakCheck:
    """`final` says that the runs are about to be handed out, so that a smaller doubt is worth a control."""

    log: RunLog
    controls: Controls
    warn: Callable[[Sequence[Rollout], Scope], None]
    """Tells the user of a streak that looks like a breakage, and could be neither proved nor cleared."""
    check_elsewhere: Callable[[Scope], FailedControls]
    """Plays controls under other settings, for an arm of a comparison that has few passes of its own."""

    def is_suspicious(self, scope: Scope, *, final: bool) -> bool:
        """Whether the failures since the last pass or control run call for a control run."""
        log, failures = self.log, self.log.last_failures(scope)
        if log.never_passed(scope):
            return self.is_stuck_at_zero(scope, final=final)
        is_unchecked = not any(map(log.is_of_this_command, _controls(failures)))
        if final and is_unchecked and self._was_left_in_doubt(failures, scope):
            return True
        if not (unchecked := _since_last_control(failures)[-RECENT_RUNS:]):
            return False
        if log.awaits_repair(scope) and len(unchecked) == len(failures):
            return final or len(unchecked) >= MIN_RUNS
        if final and scope is None and self._are_unexplained_continuations(unchecked):
            return True
        surprise = log.rates.surprise(unchecked)
        # No later run will show that those of a final figure were wrong.
        doubt = 2 * surprise.total if unchecked[-1].draw == "test" else surprise.by_task
        return surprise.total >= ALARM or len(unchecked) >= LONG_STREAK or (final and doubt >= DOUBT)

    def is_stuck_at_zero(self, scope: Scope, *, final: bool) -> bool:
        runs = self.log.runs(scope)
        is_long = count_tasks(runs) >= ZERO_TASKS and (final or len(runs) >= ZERO_RUNS)
        return scope is None and is_long and self.log.never_passed(scope)

    def settle_present(self, scope: Scope, wanted: Collection[str], *, final: bool) -> Spoiled | None:
        """Check the failures since the last pass, by repeating runs that passed."""
        log = self.log
        if not any(run.id in wanted for run in log.last_failures(scope)):
            return None
        if log.never_passed(scope):
            return self._settle_zero_from_the_start(scope, final)
        if not self.is_suspicious(scope, final=final):
            return None
        return self._play_controls(scope)

    def settle_past(self, scope: Scope, wanted: Collection[str]) -> Spoiled | None:
        """Look for a breakage that has passed, which the runs made since may have brought to light."""
        runs = self.log.runs(scope)
        for streak in (list(series) for failed, series in groupby(runs, _failed) if failed):
            if streak[-1] is runs[-1] or self.log.failed_twice(streak):
                continue
            unsettled = self._was_left_in_doubt(streak, scope)
            if not (
                unsettled or (count_tasks(streak) >= MIN_RUNS and any(run.id in wanted for run in streak))
            ):
                continue
            surprise = self.log.rates.surprise(streak)
            if self._is_proved(streak, scope, surprise):
                return self._spoiled_part(streak, scope)
            doubtful = surprise.by_task >= (DOUBT if streak[0] is runs[0] else ALARM)
            is_final_figure = streak[-1].draw == "test" and surprise.total >= DOUBT
            since = (streak[-1] if unsettled else streak[0]).recorded_at
            if not (unsettled or doubtful or is_final_figure) or self._was_repeated(streak, since):
                continue
            if found := self._repeat(streak, scope, 2):
                return found
            if is_final_figure and self.log.rates.surprise(streak).own >= ALARM:
                self.warn(streak, scope)
        return None

    def _play_controls(self, scope: Scope) -> Spoiled | None:
        """Play controls until one passes, or their failures prove that the set-up is broken."""
        log, controls = self.log, self.controls
        allowance, surprise = ALARM * log.awaits_repair(scope), 0.0
        for played, run in enumerate(islice(cycle(controls.reliable_runs(scope)), MAX_FAILED_CONTROLS), 1):
            if played > 1 and log.rates.own_chance(run) < MIN_CHANCE:
                continue
            if not controls.all_are(_failed, [run]):
                return None
            streak = log.last_failures(scope)[-RECENT_RUNS:]
            if len(_controls(streak)) < MIN_RUNS:
                continue
            surprise = log.rates.surprise(streak).total + allowance
            # An agent that seldom passes can never surprise by much.
            if scope is None and count_tasks(streak) >= ZERO_TASKS and len(streak) >= ZERO_RUNS:
                return Spoiled(log.last_failures(scope), scope, ongoing=True)
            if min(surprise, surprise_if_guessing(streak, log.runs(scope)) + allowance) >= BROKEN:
                return self._still_broken(scope)
        if surprise >= ALARM and count_tasks(log.last_failures(scope)) >= ZERO_TASKS:
            return self._still_broken(scope)
        if surprise >= DOUBT:
            streak, elsewhere = log.last_failures(scope), self.check_elsewhere(scope)
            if elsewhere.surprise >= ALARM:
                return Spoiled([*streak, *elsewhere.runs], scope, ongoing=True)
            self.warn(streak, scope)
        return None

    def _still_broken(self, scope: Scope) -> Spoiled:
        scope = self.controls.widen(scope, _failed)
        return Spoiled(self._without_earlier_failures(self.log.last_failures(scope)), scope, ongoing=True)

    def _is_proved(self, streak: Sequence[Rollout], scope: Scope, surprise: Surprise) -> bool:
        """Whether a streak that has ended is too surprising for bad luck."""
        return surprise.own >= PROOF and surprise_if_guessing(streak, self.log.runs(scope)) >= PROOF

    def _may_be_guessing(self, streak: Sequence[Rollout], scope: Scope) -> bool:
        """Whether guessing explains a streak. Among more domains, a rarer streak is to be expected."""
        domains = len(self.log.scopes()) if scope else 1
        return surprise_if_guessing(streak, self.log.runs(scope)) < DOUBT + math.log(domains)

    def _was_left_in_doubt(self, streak: Sequence[Rollout], scope: Scope) -> bool:
        """Whether the last command ended in this streak, with failed controls. A repair may have followed."""
        log = self.log
        if sum(not log.is_of_this_command(run) for run in _controls(streak)) < MIN_RUNS:
            return False
        last = next(run for run in reversed(log.runs(scope)) if not log.is_of_this_command(run))
        return last in streak and log.rates.surprise(streak).total >= DOUBT

    def _are_unexplained_continuations(self, unchecked: Sequence[Rollout]) -> bool:
        continued = [run for run in unchecked if run.source]
        if len(continued) < MIN_RUNS:
            return False
        first = next(run for run in self.log.runs() if run.harness == continued[-1].harness)
        return first in continued or len(continued) >= CONTINUED_STREAK

    def _settle_zero_from_the_start(self, scope: Scope, final: bool) -> Spoiled | None:
        """Check a scope in which nothing ever passed. It may be hard, so only a repair proves it broken."""
        log, runs = self.log, list(self.log.runs(scope))
        controls = _controls(runs)
        if final and len(runs) > 1 and runs[-1].id in log.new:
            elsewhere = self.check_elsewhere(scope)
            if elsewhere.surprise >= ALARM:
                return Spoiled([*runs, *elsewhere.runs], scope, ongoing=True)
            if elsewhere.surprise >= DOUBT:
                self.warn(runs, scope)
        if self.is_stuck_at_zero(scope, final=final):
            stale = not log.is_of_this_command(runs[0]) and not any(map(log.is_of_this_command, controls))
            return self._repeat(runs, scope, MAX_CONTROLS) if stale else None
        if final and count_tasks(runs) >= MIN_RUNS:
            campaign = log.campaign
            reused = count_tasks([run for run in runs if run.campaign != campaign])
            if reused >= MIN_RUNS and all(run.campaign != campaign for run in controls):
                return self._repeat(runs, scope, 2 if scope else 3)
            if scope is None and runs[-1].draw == "test":  # a round has its own warning
                self.warn(runs, scope)
        return None

    def _repeat(self, streak: list[Rollout], scope: Scope, patience: int) -> Spoiled | None:
        """Repeat a streak's runs, likeliest passes first, and return it if enough of them pass.

        It gives up once the repeats have failed `patience` times more than they have passed.
        """
        rates, first, passes = self.log.rates, streak[0] is self.log.runs(scope)[0], 0
        judged = list(zip(streak, rates.chances(streak), strict=True))
        # A run whose harness has passed its task at another time has little left to show.
        judged.sort(key=lambda each: (each[1].own > 0, -each[1].by_task))
        likeliest = {(run.harness, run.task_id): run for run, _ in judged}.values()
        playable = [run for run in likeliest if run.task_id in self.controls.tasks]
        for played, run in enumerate(islice(cycle(playable), MAX_CONTROLS), 1):
            passes += not self.controls.all_are(_failed, [run])
            # Fisher's exact test: that every pass came after the streak, and none in it, by chance.
            chance = math.comb(played, passes) / math.comb(played + len(streak), passes)
            is_clear = first and -math.log(chance) >= DOUBT and not self._may_be_guessing(streak, scope)
            if is_clear or self._is_proved(streak, scope, rates.surprise(streak)):
                return self._spoiled_part(streak, scope)
            if played - 2 * passes >= patience:
                break
        return None

    def _spoiled_part(self, streak: list[Rollout], scope: Scope) -> Spoiled:
        is_first = streak[0] is self.log.runs(scope)[0]
        return Spoiled(streak if is_first else self._without_expected(streak), scope, ongoing=False)

    def _was_repeated(self, streak: Sequence[Rollout], since: datetime) -> bool:
        pairs = {(run.harness, run.task_id) for run in streak}
        controls = [run for run in _controls(self.log.runs()) if run.recorded_at > since]
        return sum((run.harness, run.task_id) in pairs for run in controls) >= 2

    def _without_expected(self, streak: Sequence[Rollout]) -> list[Rollout]:
        """Drop the first runs of a streak for as long as they would have failed anyway."""
        judged = zip(streak, self.log.rates.chances(streak), strict=True)
        return [run for run, _ in dropwhile(lambda each: each[1].total < 0.1 and not each[0].source, judged)]

    def _without_earlier_failures(self, streak: Sequence[Rollout]) -> list[Rollout]:
        """Drop the first runs of a streak if their scores were handed out and look like ordinary failures."""
        earlier = list(takewhile(lambda run: run.id not in self.log.new, streak))
        suspect = any(run.source for run in earlier) or self.log.rates.surprise(earlier).by_task >= DOUBT / 2
        return (self._without_expected(earlier) if suspect else []) + list(streak[len(earlier) :])


def _failed(run: Rollout) -> bool:
    return run.score == 0


def _controls(runs: Sequence[Rollout]) -> list[Rollout]:
    return [run for run in runs if run.draw == CONTROL]


def _since_last_control(runs: Sequence[Rollout]) -> list[Rollout]:
    return list(takewhile(lambda run: run.draw != CONTROL, reversed(runs)))[::-1]
