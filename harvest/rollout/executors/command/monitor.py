"""Follows a batch of the user's command as it runs, and stores the results that can be trusted."""

import contextlib
import time
from dataclasses import dataclass
from pathlib import Path

from gaft import Run
from gaft.readers.osworld import RESULT
from harvest.records import digest
from harvest.rollout.episode import MAX_CALLS_IN_A_TURN
from harvest.rollout.executors.command.batch import (
    CommandBatch,
    claim_for,
    find_results,
    store_run,
    why_unscored,
)
from harvest.rollout.gateway.client import GatewayClient
from harvest.rollout.jobs import Job, JobResult, WorkerSetup, fault_result
from harvest.rollout.store import Store
from ledger.records import FaultSource

MAX_FAILURES_IN_A_ROW = 3


@dataclass
class _OpenJob:
    """A job whose result is not yet stored, with the gateway key that is its own."""

    job: Job
    gateway: GatewayClient
    scored: Run | None = None
    """Its result, once that has been seen while the backbone had not failed it."""
    fault: str | None = None
    file_sizes: dict[Path, int] | None = None
    changed_at: float = 0.0

    def is_unchanged_for(self, seconds: float) -> bool:
        """Return whether it has a scored folder whose files have kept their sizes for so long."""
        if self.scored is None:
            return False
        sizes = {}
        with contextlib.suppress(OSError):
            sizes = {path: path.lstat().st_size for path in self.scored.path.rglob("*")}
        if sizes != self.file_sizes:
            self.file_sizes, self.changed_at = sizes, time.monotonic()
        return time.monotonic() - self.changed_at >= seconds


class BatchMonitor:
    """Stores a batch's results as they appear, except where the backbone failed, which a harness may hide."""

    def __init__(self, setup: WorkerSetup, jobs: list[Job]) -> None:
        self._store, calls = Store(setup.state), MAX_CALLS_IN_A_TURN * setup.environment.max_steps
        self._open = {job.task.id: _OpenJob(job, GatewayClient(setup.gateway)) for job in jobs}
        self.keys = {task_id: entry.gateway.key for task_id, entry in self._open.items()}
        for entry in self._open.values():
            entry.gateway.begin(entry.job.key.id, calls)
        self._shared_client = GatewayClient(setup.gateway)
        self.shared_key = self._shared_client.key
        self._shared_client.begin(digest([job.key.id for job in jobs]), calls * len(jobs))
        self.batch_fault: str | None = None
        """Set when the backbone has failed a call that could be any task's, or keeps failing."""
        self._failed_in_a_row = 0
        self.last_result_at = time.monotonic()

    def collect_results(self, batch: CommandBatch, quiet_seconds: float) -> list[JobResult]:
        """Store and return the scored results whose folders have not changed for `quiet_seconds`."""
        awaited = {task_id for task_id, entry in self._open.items() if not (entry.scored or entry.fault)}
        found = find_results(batch.results, awaited, [RESULT])
        # Asked after looking, so that the answers cover all that was found.
        self.batch_fault = self.batch_fault or self._shared_client.read_usage().fault
        for task_id in () if self.batch_fault else sorted(awaited):
            entry, scored = self._open[task_id], not why_unscored(found.get(task_id))
            entry.fault = entry.gateway.read_usage(wait_for_calls=scored).fault
            if entry.fault:
                batch.release_claim(entry.job)
                self._failed_in_a_row += 1
                if self._failed_in_a_row >= MAX_FAILURES_IN_A_ROW:
                    self.batch_fault = entry.fault
            elif scored:
                entry.scored, self.last_result_at, self._failed_in_a_row = found[task_id], time.monotonic(), 0
        ready = [task_id for task_id, entry in self._open.items() if entry.is_unchanged_for(quiet_seconds)]
        return [result for task_id in ready if (result := self._store_result(batch, task_id))]

    def end_unfinished(self, batch: CommandBatch) -> None:
        """End the gateway keys and the claims of the jobs that have no stored result."""
        self._shared_client.end()
        for entry in self._open.values():
            batch.release_claim(entry.job)
            entry.fault = entry.gateway.end().fault or self.batch_fault

    def unfinished_as_faults(self, batch: CommandBatch, ending: str) -> list[JobResult]:
        """Return a fault for each job with no stored result. `ending` says how the command ended."""
        found, faults = find_results(batch.results, self._open), list[JobResult]()
        for task_id, entry in self._open.items():
            source: FaultSource = "model" if entry.fault else "environment"
            unscored = why_unscored(found.get(task_id)) or "Its result came too late."
            reason = entry.fault or f"{unscored} {ending}"
            faults.append(fault_result(entry.job, reason, source, echo=bool(faults)))
        return faults

    def _store_result(self, batch: CommandBatch, task_id: str) -> JobResult | None:
        entry = self._open[task_id]
        run = find_results(batch.results, [task_id], [RESULT]).get(task_id)
        if run is None or why_unscored(run):  # the runner has taken it back
            entry.scored = None
            return None
        job, usage = entry.job, entry.gateway.read_usage().usage
        rollout = None if job.probe else store_run(self._store, claim_for(job), run, usage)
        del self._open[task_id]
        batch.release_claim(job)
        entry.gateway.end()
        return JobResult(rollout=rollout)
