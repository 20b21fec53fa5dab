"""Notices that the set-up has broken, and sets aside the rollouts that were made meanwhile.

A suspicion is never enough: bad luck and a bad patch also make runs fail. It is settled by control runs,
which repeat an earlier run. If what used to work now fails, the set-up is broken. If what failed now works,
it was broken for a while. Otherwise the scores stand.
"""

import functools
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain, takewhile
from typing import ParamSpec, TypeVar

from harvest.budget import Budget
from harvest.errors import OutageError
from harvest.formatting import counted, moment
from harvest.progress import note
from harvest.records import Task
from harvest.rollout.health.controls import Controls, FailedControls, Spoiled
from harvest.rollout.health.log import MIN_RUNS, RunLog, Scope, count_tasks
from harvest.rollout.health.outbreaks import START_TASKS, OutbreakCheck
from harvest.rollout.health.streaks import StreakCheck
from harvest.rollout.health.symptoms import find_symptoms
from harvest.rollout.store import Store
from ledger.breakages import Breakage, read_set_aside, records_resting_on
from ledger.records import Decision, Epoch, PaidRollout, Rollout
from ledger.replays import replays_of
from ledger.writer import Ledger

MAX_RESTARTS = 5
_WAY_ON = "If the agent really does this badly, set [rollouts] pause_when_broken = false."
_SILENT_CAUSES = "Check the verifier, the application's data and log-ins, and the model's replies."

P = ParamSpec("P")
T = TypeVar("T")


class SetAsideError(OutageError):
    """Scores that were handed out have been set aside. The set-up works, so the work can start over."""


def restarts_after_set_aside(command: Callable[P, T]) -> Callable[P, T]:
    """Decorate work that resumes from the ledger, so that it does so when scores that it holds are void."""

    @functools.wraps(command)
    def restarting(*args: P.args, **kwargs: P.kwargs) -> T:
        for _ in range(MAX_RESTARTS):
            try:
                return command(*args, **kwargs)
            except SetAsideError:
                continue
        return command(*args, **kwargs)

    return restarting


@dataclass(eq=False)
class HealthMonitor:
    """Watches one epoch's rollouts. `repeat` plays a run again as a control, and gives None after faults."""

    epoch: Epoch
    max_steps: int
    ledger: Ledger
    store: Store
    budget: Budget
    tasks: dict[str, Task]
    """Those that may be played as controls, by id."""
    repeat: Callable[[Rollout, Task], Rollout | None]
    check_elsewhere: Callable[[Scope], FailedControls]
    """Plays control runs under settings with which runs have passed, if there are any."""

    def __post_init__(self) -> None:
        self._handed_out: set[str] = set()
        self._warned_of: set[str] = set()
        self._set_aside_in_a_row = 0

    @functools.cached_property
    def _log(self) -> RunLog:
        runs = self.ledger.read(PaidRollout, setting=self.epoch.setting, epoch=self.epoch.number, live=True)
        breakages = self.ledger.read(Breakage, setting=self.epoch.setting, epoch=self.epoch.number)
        of_other_settings = read_set_aside(self.ledger).difference(*(each.rollouts for each in breakages))
        log = RunLog(
            (run for run in runs if self._is_evidence(run) and run.id not in of_other_settings),
            lambda run: find_symptoms(run, self.store.state, self.ledger, self.max_steps),
            self.budget,
        )
        for breakage in breakages:
            log.remove(breakage)
        # An arm of a comparison has no history of its own. Runs under other settings show what to expect.
        for run in self.ledger.read(Rollout, draw="test"):
            if run.setting != self.epoch.setting and self._is_evidence(run):
                log.rates.add(run.model_copy(update={"harness": run.setting + run.harness}))
        return log

    @functools.cached_property
    def controls(self) -> Controls:
        return Controls(self._log, self.tasks, self.repeat)

    @functools.cached_property
    def _outbreaks(self) -> OutbreakCheck:
        return OutbreakCheck(self._log, self.controls)

    @functools.cached_property
    def _streaks(self) -> StreakCheck:
        return StreakCheck(self._log, self.controls, self._warn_of_streak, self.check_elsewhere)

    @property
    def has_seen_it_work(self) -> bool:
        """Whether this command has played an episode with no symptom, or enough to know them as habits."""
        recent = list(takewhile(self._log.is_of_this_command, reversed(self._log.runs()[-START_TASKS:])))
        return len(recent) == START_TASKS or any(map(self._log.is_clean, recent))

    def observe(self, run: Rollout) -> None:
        """Take in a run that has just ended. Call it before the ledger has the run."""
        if self._is_evidence(run):
            self._log.add(run)
        self._log.new.add(run.id)

    def is_alarmed(self, run: Rollout) -> bool:
        """Whether, after this run, `review` should not wait for the others."""
        return run.score == 0 and any(
            self._streaks.is_suspicious(scope, final=False) or self._outbreaks.is_alarmed(scope, run)
            for scope in self._log.scopes()
            if scope in (None, run.domain)
        )

    def review(self, rollouts: Sequence[Rollout], *, final: bool) -> bool:
        """Settle each suspicion that touches the rollouts. Return whether any were set aside.

        `final` says that they are about to be handed out. Raises OutageError if the set-up is broken now.
        """
        wanted, scopes = {run.id for run in rollouts}, self._log.scopes()
        findings = chain(
            (self._outbreaks.settle(scope, wanted) for scope in scopes),
            (self._streaks.settle_present(scope, wanted, final=final) for scope in scopes),
            (self._streaks.settle_past(scope, wanted) for scope in scopes if final),
        )
        if spoiled := next(filter(None, findings), None):
            self._set_aside(spoiled)
            return True
        if wanted and self._streaks.is_stuck_at_zero(None, final=final):
            raise OutageError(
                f"Paused, as no run has passed yet. {self._describe(self._log.runs(), None)}\n"
                f"Fix the cause and run again: if some of them then pass, all are played again. {_WAY_ON}"
            )
        if final:
            self._warn_of_errors([run for run in rollouts if run.id in self._log.new])
            self._handed_out |= wanted
            self._log.new.clear()
            self._set_aside_in_a_row = 0
        return False

    def _set_aside(self, spoiled: Spoiled) -> None:
        """Record a breakage, and raise an error unless the request can simply go on."""
        runs = sorted({run.id: run for run in spoiled.runs}.values(), key=lambda run: run.recorded_at)
        scope = spoiled.scope
        self._set_aside_in_a_row += 1
        paused = spoiled.ongoing or self._set_aside_in_a_row > MAX_RESTARTS
        cause, ids = self._describe(runs, scope), {run.id for run in runs}
        withdrawn = records_resting_on(self.ledger, runs, self.budget.campaign)
        self.ledger.add(
            breakage := Breakage(
                campaign=self.budget.campaign,
                setting=self.epoch.setting,
                epoch=self.epoch.number,
                domain=scope,
                cause=cause,
                paused=paused,
                rollouts=(*(run.id for run in runs), *replays_of(self.ledger, ids)),
                withdrawn=tuple(record.recorded_at for record in withdrawn),
            )
        )
        self.ledger.publish()
        self._log.remove(breakage)
        effect = "They are set aside, and count in no score."
        if attempts := [str(record.attempt) for record in withdrawn if isinstance(record, Decision)]:
            effect += (
                f" The decisions on these attempts rested on them, and are withdrawn: {', '.join(attempts)}."
            )
        elif withdrawn:
            effect += " The results that rested on them are withdrawn."
        if paused:
            self._set_aside_in_a_row = 0
            doubt = "Runs that had worked now fail too." if spoiled.ever_worked else "No run has worked yet."
            earlier = (
                f"If it broke before {moment(runs[0].recorded_at)}, first give the true time to "
                "`harvest set-aside --since TIME`. "
            )
            raise OutageError(
                f"Paused, as the set-up looks broken. {doubt} {cause}\n"
                f"{effect} Fix the cause, then run again. {earlier if spoiled.ever_worked else ''}{_WAY_ON}"
            )
        note(f"  The set-up was broken for a while, and works again. {cause} {effect}")
        if withdrawn or ids & self._handed_out:
            self._handed_out.clear()
            raise SetAsideError(f"The set-up keeps breaking for a while. {cause} {effect} Run again.")

    def _describe(self, runs: Sequence[Rollout], scope: Scope) -> str:
        """Say what the failed runs have in common, and what to check."""
        where = f" in {scope}" if scope else ""
        tasks = counted(count_tasks(runs), "task")
        text = f"{counted(len(runs), 'run')} of {tasks}{where} scored 0 in a row."
        if not (commonest := self._log.commonest_symptom(runs)):
            return f"{text} The runs show no error. {_SILENT_CAUSES}"
        symptom, count = commonest
        text += f" In {count:,} of them, {symptom.text}. {symptom.fix}"
        return text if 2 * count > len(runs) else f"{text} Most of the runs do not show it. {_SILENT_CAUSES}"

    def _warn_of_streak(self, runs: Sequence[Rollout], scope: Scope) -> None:
        if runs[0].id not in self._warned_of and not self._streaks.is_stuck_at_zero(None, final=True):
            self._warned_of.add(runs[0].id)
            advice = _advise(runs, scope, ongoing=runs[-1] is self._log.runs(scope)[-1])
            note(f"  Likely a set-up fault, but the scores stand: {self._describe(runs, scope)} {advice}")

    def _warn_of_errors(self, runs: Sequence[Rollout]) -> None:
        """Name the commonest error among new runs whose scores stand."""
        errors = Counter(self._log.symptoms(run)[0] for run in runs if not self._log.is_clean(run))
        for symptom, count in errors.most_common(1):
            showing = [run for run in runs if symptom in self._log.symptoms(run)]
            # Control runs settle a larger number. A rare crash would not come again, whoever caused it.
            advice = f" {_advise(showing, None, ongoing=False)}" if count < MIN_RUNS else ""
            note(f"  In {count:,} of {counted(len(runs), 'new run')}, {symptom.text}. They score 0.{advice}")

    def _is_evidence(self, run: Rollout) -> bool:
        task = self.tasks.get(run.task_id)
        return not run.is_branch and (task is None or task.feasible)


def _advise(runs: Sequence[Rollout], scope: Scope, *, ongoing: bool) -> str:
    """Name the command that sets aside the period of these runs."""
    ends = [run.recorded_at for run in runs]
    options = ["--since", moment(min(ends))]
    options += [] if ongoing else ["--until", moment(max(ends) + timedelta(seconds=1))]
    options += ["--domain", scope] if scope else []
    return f"If the set-up was at fault, repair it and run `harvest set-aside {shlex.join(options)}`."
