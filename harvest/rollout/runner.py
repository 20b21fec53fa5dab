"""Provides rollouts on request: from the ledger if they were ever played, and else by playing them."""

import contextlib
import time
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harvest.budget import Budget
from harvest.errors import BudgetError, OutageError
from harvest.models.keys import redact_credentials
from harvest.process.scratch import temporary_folder
from harvest.progress import Progress
from harvest.records import Task, digest
from harvest.rollout.health.controls import FailedControls
from harvest.rollout.health.monitor import HealthMonitor
from harvest.rollout.jobs import Branch, Executor, Job, JobResult
from harvest.rollout.judging import with_source_verdict
from harvest.rollout.ordering import spread_over_time
from harvest.rollout.replay.offline import Replayer
from harvest.rollout.store import Store
from harvest.workspace import Workspace
from ledger.breakages import read_set_aside
from ledger.records import CONTROL, BranchRollout, Epoch, Fault, PaidRollout, Rollout, RolloutKey, SplitName
from ledger.replays import FailedRestore
from ledger.writer import Ledger

MAX_TRIES = 3
MAX_FAULTS_IN_A_ROW = 12
PROBE_PAUSES_SECONDS = (0, 1, 3)


@dataclass(frozen=True)
class RolloutRequest:
    """Asks for one run of a harness on a task. Requests that differ in `draw` never share a rollout."""

    harness: str
    task: Task
    split: SplitName
    repeat: int
    draw: str = "search"
    source: Rollout | None = None
    """A run of another harness to replay, and to continue from the point of difference."""
    branch: Branch | None = None
    hint: str = ""
    """This and `branch` are as in a `Job`. A request with either needs a draw that begins BRANCH_DRAW."""


class _SuspicionError(Exception):
    """Interrupts the episodes in flight, so that the set-up can be checked."""


@dataclass(eq=False)
class Runner:
    """Returns the rollouts that are asked for, playing the missing ones and retrying them after faults."""

    backbone: str
    epoch: Epoch
    setup: str
    """The epoch's fingerprint without the backbone's part."""
    executor: Executor
    budget: Budget
    ledger: Ledger
    store: Store
    workspace: Workspace
    progress: Progress
    replayer: Replayer
    build_executor: Callable[[], Executor] | None = None
    max_steps: int = 0
    watched: bool = False
    """Whether to watch for a broken set-up."""
    starts_with_one: bool = False
    """Whether a command plays one episode at a time until one has worked."""

    def __post_init__(self) -> None:
        self._harness_copies = temporary_folder()
        self._done: dict[str, Rollout] = {}
        self._given_up: set[str] = set()
        """The ids of rollouts that get no score: their faults stayed, the judge abstained, or the state of
        their source did not come back."""
        self._known_good: tuple[RolloutKey, Task] | None = None
        """An episode that has worked, with which to probe the environment."""
        self.tasks: dict[str, Task] = {}
        """Those that may be played as controls, by id."""
        self.checks_before_paying: list[Callable[[], None]] = []
        """Each is called once, before the next episode is played."""
        self.reference: Runner | None = None
        """A runner under other settings, whose passes are the controls where this one has too few."""
        self._monitor = HealthMonitor(
            self.epoch,
            self.max_steps,
            self.ledger,
            self.store,
            self.budget,
            self.tasks,
            self._play_control,
            self._check_with_reference,
        )
        self.store.discard_drafts()

    def run(self, requests: Sequence[RolloutRequest], label: str) -> list[Rollout | None]:
        """Return a rollout for each request, or None where it has no score although the environment works."""
        while True:
            rollouts = self.play(requests, label)
            scored = [run for run in rollouts if run and not run.is_branch]
            if not (self.watched and self._monitor.review(scored, final=True)):
                return rollouts

    def play(self, requests: Sequence[RolloutRequest], label: str) -> list[Rollout | None]:
        """Play a part of what `run` will be asked for. Its scores have not had their last check."""
        self.tasks |= {request.task.id: request.task for request in requests}
        while True:
            try:
                return self._provide(requests, label)
            except _SuspicionError:
                self._monitor.review(list(self._done.values()), final=False)

    def release_workers(self) -> None:
        """End the workers, so that another runner can use their machines. They start again when needed."""
        if self.build_executor:
            self.executor.close()
            self.executor = self.build_executor()

    def find_unjudged(self, request: RolloutRequest) -> Rollout | None:
        """Return the episode, with a score of 0, for which `run` gave None because the judge abstained."""
        episode = self.store.find(*self.rollout_keys([request]))
        return episode if episode and episode.awaits_judge else None

    def jobs_for(self, requests: Sequence[RolloutRequest]) -> list[Job]:
        keys = self.rollout_keys(requests)
        return [
            self._make_job(key, each.task, each.source, each.branch, each.hint)
            for key, each in zip(keys, requests, strict=True)
        ]

    def harness_folder(self, version: str) -> Path:
        """Return a folder with a harness's files, which lasts until the runner is closed."""
        if not (folder := Path(self._harness_copies.name) / version).exists():
            self.workspace.write_out(version, folder)
        return folder

    def close(self) -> None:
        self.executor.close()
        self._harness_copies.cleanup()

    def _provide(self, requests: Sequence[RolloutRequest], label: str) -> list[Rollout | None]:
        """Take the rollouts from the ledger or the store, and play the rest."""
        keys = self.rollout_keys(requests)
        tasks = {key.id: request.task for key, request in zip(keys, requests, strict=True)}
        self._done = done = {rollout.id: rollout for rollout in self.ledger.read(Rollout, id=list(tasks))}
        if branches := [key.id for key in keys if key.is_branch]:
            done |= {rollout.id: rollout for rollout in self.ledger.read(BranchRollout, id=branches)}
        self._known_good = next(((key, tasks[key.id]) for key in keys if key.id in done), self._known_good)
        sources = {key.id: each.source for key, each in zip(keys, requests, strict=True) if each.source}
        self._given_up |= {each.rollout for each in self.ledger.read(FailedRestore, rollout=list(sources))}
        missing = {key.id: key for key in keys if key.id not in done and key.id not in self._given_up}
        self._record_stored_rollouts(missing.values())
        by_id = {key.id: request for key, request in zip(keys, requests, strict=True)}
        if unplayed := [by_id[name] for name in missing if name not in done]:
            jobs = self.jobs_for(unplayed)
            self.budget.allow_rollouts(1)
            while self.checks_before_paying:
                self.checks_before_paying[0]()
                del self.checks_before_paying[0]
            self.progress.begin(label, len(jobs))
            self._play_with_retries(spread_over_time(jobs))
        return [done.get(key.id) for key in keys]

    def _play_control(self, run: Rollout, task: Task) -> Rollout | None:
        number = self.ledger.count(PaidRollout, setting=self.epoch.setting, draw=CONTROL)
        source = self.ledger.last(PaidRollout, id=run.source) if run.source else None
        request = RolloutRequest(run.harness, task, run.split, number, CONTROL, source)
        return self._provide([request], "control")[0]

    def _check_with_reference(self, domain: str | None) -> FailedControls:
        if self.reference is None or not self.reference.watched:
            return FailedControls()
        self.release_workers()
        self.reference.tasks |= self.tasks
        try:
            return self.reference._monitor.controls.repeat_passes(domain)
        finally:
            self.reference.release_workers()

    def _play_with_retries(self, jobs: list[Job]) -> None:
        """Try each job up to MAX_TRIES times, and give it up only if the environment otherwise works."""
        for attempt in range(1, MAX_TRIES + 1):
            faults = self._play_each_once(jobs)
            finished = self._done.keys() | self._given_up
            if not (jobs := [job for job in jobs if job.key.id not in finished]):
                return
            if attempt == MAX_TRIES and (others := [each for each in faults if each.source != "environment"]):
                raise _outage_error(others[0])
            self._require_working_environment(jobs, faults)
        self._given_up |= {job.key.id for job in jobs}
        self.progress.note(f"  {len(jobs)} rollouts met a fault {MAX_TRIES} times: {faults[-1].reason}")

    def _play_each_once(self, jobs: list[Job]) -> list[Fault]:
        """Give each job one try, and return the faults."""
        waiting, faults = {job.key.id: job for job in jobs}, list[Fault]()
        try:
            while waiting:
                if self._play_until_fault_streak(waiting, faults, alone=self._is_starting(faults)):
                    if faults[-1].source != "environment":
                        raise _outage_error(faults[-1])
                    self._require_working_environment(jobs, faults)
        except (BudgetError, _SuspicionError):
            self._record_stored_rollouts(job.key for job in waiting.values())
            raise
        return faults

    def _is_starting(self, faults: Sequence[Fault]) -> bool:
        """Whether no episode has worked yet. Raises OutageError if the first few all met a model's fault."""
        if not self.starts_with_one or self._monitor.has_seen_it_work:
            return False
        if len(faults) >= MAX_TRIES and all(fault.source == "model" for fault in faults):
            raise _outage_error(faults[-1])
        return len(faults) < MAX_TRIES

    def _play_until_fault_streak(self, waiting: dict[str, Job], faults: list[Fault], *, alone: bool) -> bool:
        """Play the waiting jobs that the budget allows. Return True if it stopped at too many faults."""
        self.store.require_disk_space()
        allowed, streak = (
            list(waiting.values())[: self.budget.allow_rollouts(1 if alone else len(waiting))],
            0,
        )
        with contextlib.closing(self.executor.run(allowed)) as results:
            for result in results:
                if fault := self._record_result(result, waiting):
                    faults.append(fault)
                    streak += not result.echo
                else:
                    streak = 0
                if streak == MAX_FAULTS_IN_A_ROW:
                    return True
                if waiting:
                    run = result.rollout
                    if self.watched and run and not run.is_branch and self._monitor.is_alarmed(run):
                        raise _SuspicionError
                    self.store.require_disk_space()
                    self.budget.require_open()
        return False

    def _record_result(self, result: JobResult, waiting: dict[str, Job]) -> Fault | None:
        """Write a result to the ledger, and take its job off `waiting`. Return a fault to be retried."""
        rollout, fault = result.rollout, result.fault
        if fault and fault.source == "judge":  # it abstained on a stored episode, and has recorded that
            self._given_up.add(waiting.pop(fault.rollout).key.id)
            self.progress.advance()
        elif fault and result.not_restored:
            failure = fault.model_dump(include={"campaign", "rollout", "harness", "task_id", "reason"})
            self.ledger.add(FailedRestore(**failure))
            self._given_up.add(waiting.pop(fault.rollout).key.id)
            self.progress.advance()
        # A worker may die between storing its episode and saying so.
        elif fault and not (rollout := self._find_scored(waiting[fault.rollout].key)):
            self.budget.require_open()  # an episode that a cap cut short is no fault
            fault = fault.model_copy(update={"reason": redact_credentials(fault.reason)})
            self.ledger.add(fault)
            del waiting[fault.rollout]
            return fault
        elif rollout:
            self._add_to_ledger([rollout := with_source_verdict(rollout, self.ledger)])
            job = waiting.pop(rollout.id)
            self._done[rollout.id], self._known_good = rollout, (job.key, job.task)
            self.progress.advance()
        return None

    def _record_stored_rollouts(self, keys: Iterable[RolloutKey]) -> None:
        """Write to the ledger the episodes that were finished and stored but never reported."""
        if stored := {key.id: rollout for key in keys if (rollout := self._find_scored(key))}:
            self._add_to_ledger(sorted(stored.values(), key=lambda rollout: rollout.recorded_at))
            self._done |= stored

    def _add_to_ledger(self, rollouts: Sequence[Rollout]) -> None:
        for rollout in rollouts if self.watched else ():
            if rollout.live:
                self._monitor.observe(rollout)
        self.ledger.add(*rollouts)

    def _find_scored(self, key: RolloutKey) -> Rollout | None:
        """Return a stored episode, unless it still awaits its judge."""
        stored = self.store.find(key)
        stored = stored and with_source_verdict(stored, self.ledger)
        return None if stored is None or stored.awaits_judge else stored

    def _require_working_environment(self, jobs: list[Job], faults: list[Fault]) -> None:
        """After a fault of the environment, probe it a few times. Raises OutageError if it stays down."""
        if all(fault.source != "environment" for fault in faults):
            return
        job = self._make_job(*self._known_good) if self._known_good else jobs[-1]
        for pause in PROBE_PAUSES_SECONDS:
            time.sleep(pause)
            (result,) = self.executor.run([job.model_copy(update={"probe": True})])
            if result.fault is None:
                return
        raise _outage_error(result.fault or faults[-1])

    def rollout_keys(self, requests: Sequence[RolloutRequest]) -> list[RolloutKey]:
        set_aside = read_set_aside(self.ledger)
        return [self._rollout_key(request, set_aside) for request in requests]

    def _rollout_key(self, request: RolloutRequest, set_aside: Container[str]) -> RolloutKey:
        epoch, task = self.epoch, request.task
        identity = (request.harness, epoch.setting, epoch.number, task.id, task.content)
        name = digest(
            *identity, request.draw, request.repeat, *([request.source.id] if request.source else [])
        )
        while name in set_aside:  # the run that takes its place needs an id of its own
            name = digest(name)
        return RolloutKey(
            id=name,
            campaign=self.budget.campaign,
            harness=request.harness,
            backbone=self.backbone,
            setting=epoch.setting,
            epoch=epoch.number,
            split=request.split,
            domain=task.domain,
            task_id=task.id,
            draw=request.draw,
            repeat=request.repeat,
        )

    def _make_job(
        self,
        key: RolloutKey,
        task: Task,
        source: Rollout | None = None,
        branch: Branch | None = None,
        hint: str = "",
    ) -> Job:
        folder = self.harness_folder(key.harness)
        return Job(key=key, task=task, harness_folder=folder, source=source, branch=branch, hint=hint)


def _outage_error(fault: Fault) -> OutageError:
    return OutageError(
        f"Paused, as episodes keep meeting faults. The last was: {redact_credentials(fault.reason)}\n"
        "Finished rollouts are kept and nothing was judged. Fix the cause, then run again."
    )
