"""Gives rollouts on request: from the ledger if they were ever run, else by running them."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harvest.budget import Budget
from harvest.errors import BudgetError, OutageError
from harvest.models.keys import redact_credentials
from harvest.process.scratch import require_disk_space, temporary_folder
from harvest.progress import Progress
from harvest.records import Task, digest
from harvest.rollout.epochs import Conditions
from harvest.rollout.jobs import Executor, Job, JobResult
from harvest.rollout.store import Store
from harvest.workspace import Workspace
from ledger.records import Fault, Rollout, RolloutKey, SplitName
from ledger.writer import Ledger

TRIES = 3
FAULTS_IN_A_ROW = 12
PROBE_PAUSES_SECONDS = (0, 1, 3)


@dataclass(frozen=True)
class RolloutRequest:
    harness: str
    task: Task
    split: SplitName
    repeat: int
    draw: str = "search"


class Runner:
    def __init__(
        self,
        conditions: Conditions,
        executor: Executor,
        budget: Budget,
        ledger: Ledger,
        store: Store,
        workspace: Workspace,
        progress: Progress,
    ) -> None:
        self.conditions, self._executor, self._budget = conditions, executor, budget
        self._ledger = ledger
        self._store, self._workspace, self._progress = store, workspace, progress
        self._copies = temporary_folder()
        self._unresolved: set[str] = set()
        self._sound: tuple[RolloutKey, Task] | None = None
        store.discard_drafts()

    def run(self, requests: Sequence[RolloutRequest], label: str) -> list[Rollout | None]:
        """A rollout for each request, or None where faults stayed although the environment works."""
        keys = [self._key(request) for request in requests]
        done = {rollout.id: rollout for rollout in self._ledger.read(Rollout, id=[key.id for key in keys])}
        missing = {
            key.id: (key, request)
            for key, request in zip(keys, requests, strict=True)
            if key.id not in done and key.id not in self._unresolved
        }
        self._sound = next(
            ((key, r.task) for key, r in zip(keys, requests, strict=True) if key.id in done), self._sound
        )
        done |= self._adopt([key for key, _ in missing.values()])
        if jobs := [self._job(key, request.task) for key, request in missing.values() if key.id not in done]:
            self._progress.begin(label, len(jobs))
            done |= self._execute(jobs)
        return [done.get(key.id) for key in keys]

    def find_unjudged(self, request: RolloutRequest) -> Rollout | None:
        """Where `run` gave None because the judge abstained, the episode itself. Its score is 0."""
        episode = Store(self._store.state).find(self._key(request))
        return episode if episode and episode.awaits_judge else None

    def close(self) -> None:
        self._executor.close()
        self._copies.cleanup()

    def _adopt(self, keys: list[RolloutKey]) -> dict[str, Rollout]:
        """Record the episodes that were finished and stored, but never reported."""
        if adopted := [found for key in keys if (found := self._store.find(key))]:
            self._ledger.add(*adopted)
        return {rollout.id: rollout for rollout in adopted}

    def _execute(self, jobs: list[Job]) -> dict[str, Rollout]:
        """A fault may count against a harness only if it comes again after a probe went well."""
        done: dict[str, Rollout] = {}
        faults: list[Fault] = []
        for _ in range(TRIES):
            if faults:
                self._require_health(jobs, faults)
            faults = self._try_once(jobs, done)
            over = done.keys() | self._unresolved
            if not (jobs := [job for job in jobs if job.key.id not in over]):
                return done
        if fault := next((fault for fault in faults if fault.source != "environment"), None):
            raise _outage(fault)
        self._require_health(jobs, faults)
        self._unresolved |= {job.key.id for job in jobs}
        self._progress.note(f"  {len(jobs)} rollouts met a fault {TRIES} times: {faults[-1].reason}")
        return done

    def _try_once(self, jobs: list[Job], done: dict[str, Rollout]) -> list[Fault]:
        faults: list[Fault] = []
        left = {job.key.id: job for job in jobs}
        while left:
            require_disk_space(self._store.state)
            streak, allowed = 0, list(left.values())[: self._budget.allow_rollouts(len(left))]
            try:
                with contextlib.closing(self._executor.run(allowed)) as outcomes:
                    for outcome in outcomes:
                        if fault := self._record(outcome, left, done):
                            faults.append(fault)
                        if (streak := streak + (not outcome.echo) if fault else 0) == FAULTS_IN_A_ROW:
                            break
                        if left:
                            require_disk_space(self._store.state)
                            self._budget.require_open()
            except BudgetError:
                self._adopt([job.key for job in left.values()])
                raise
            if streak == FAULTS_IN_A_ROW:
                if faults[-1].source != "environment":
                    raise _outage(faults[-1])
                self._require_health(jobs, faults)
        return faults

    def _record(self, outcome: JobResult, left: dict[str, Job], done: dict[str, Rollout]) -> Fault | None:
        rollout, fault = outcome.rollout, outcome.fault
        if fault and fault.source == "judge":  # it abstained on a stored episode, and has recorded that
            self._unresolved.add(left.pop(fault.rollout).key.id)
            self._progress.advance()
            return None
        if fault:  # a worker may die between storing its episode and saying so
            rollout = self._store.find(left[fault.rollout].key)
        if rollout:
            self._ledger.add(rollout)
            done[rollout.id], self._sound = rollout, ((job := left.pop(rollout.id)).key, job.task)
            self._progress.advance()
        elif fault:
            self._budget.require_open()  # an episode that a cap cut short is no fault
            fault = fault.model_copy(update={"reason": redact_credentials(fault.reason)})
            self._ledger.add(fault)
            del left[fault.rollout]
        return None if rollout else fault

    def _require_health(self, jobs: list[Job], faults: list[Fault]) -> None:
        """Probe the environment with a job that has worked, waiting a little for it to come back."""
        if all(fault.source != "environment" for fault in faults):
            return
        probe = (self._job(*self._sound) if self._sound else jobs[-1]).model_copy(update={"probe": True})
        for pause in PROBE_PAUSES_SECONDS:
            time.sleep(pause)
            (outcome,) = self._executor.run([probe])
            if outcome.fault is None:
                return
        raise _outage(outcome.fault or faults[-1])

    def _key(self, request: RolloutRequest) -> RolloutKey:
        epoch, task = self.conditions.epoch, request.task
        identity = (
            request.harness,
            epoch.setting,
            epoch.number,
            task.id,
            task.content,
            request.draw,
            request.repeat,
        )
        return RolloutKey(
            id=digest(*identity),
            campaign=self.conditions.campaign,
            harness=request.harness,
            backbone=self.conditions.backbone,
            setting=epoch.setting,
            epoch=epoch.number,
            split=request.split,
            domain=task.domain,
            task_id=task.id,
            draw=request.draw,
            repeat=request.repeat,
        )

    def _job(self, key: RolloutKey, task: Task) -> Job:
        folder = Path(self._copies.name) / key.harness
        if not folder.exists():
            self._workspace.write_out(key.harness, folder)
        return Job(key=key, task=task, harness_folder=folder)


def _outage(fault: Fault) -> OutageError:
    return OutageError(
        f"Paused, as episodes keep meeting faults. The last was: {redact_credentials(fault.reason)}\n"
        "Finished rollouts are kept and nothing was judged. Fix the cause, then run again."
    )
