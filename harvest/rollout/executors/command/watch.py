"""Follows a batch as it runs, and stores the results that can be believed."""

import contextlib
import time
from dataclasses import dataclass

from gaft import Run
from gaft.readers.osworld import RESULT
from harvest.records import digest
from harvest.rollout.episode import MAX_CALLS_IN_A_TURN
from harvest.rollout.executors.command.batch import CommandBatch, claim_of
from harvest.rollout.executors.command.results import find_results, objection, store_run
from harvest.rollout.gateway.client import GatewayClient
from harvest.rollout.jobs import Job, JobResult, WorkerSetup, fault_result
from harvest.rollout.store import Store
from ledger.records import FaultSource

FAILURES_IN_A_ROW = 3


@dataclass
class _Out:
    job: Job
    meter: GatewayClient
    scored: Run | None = None
    """Its result, once that has been seen while the backbone had not failed it."""
    fault: str | None = None


class Watch:
    """Decides which of a batch's results to believe. A harness may swallow the backbone's failure."""

    def __init__(self, setup: WorkerSetup, jobs: list[Job]) -> None:
        self._store, calls = Store(setup.state), MAX_CALLS_IN_A_TURN * setup.environment.max_steps
        self._out = {job.task.id: _Out(job, GatewayClient(setup.gateway)) for job in jobs}
        self.keys = {task_id: out.meter.key for task_id, out in self._out.items()}
        for out in self._out.values():
            out.meter.begin(out.job.key.id, calls)
        self.shared = GatewayClient(setup.gateway)
        self.shared.begin(digest([job.key.id for job in jobs]), calls * len(jobs))
        self.spoiled: str | None = None
        """The backbone failed a call that could have been any task's, or keeps failing."""
        self._failed_in_a_row = 0
        self.last_result = time.monotonic()
        self._listings: dict[str, tuple[object, float]] = {}

    def look(self, batch: CommandBatch, settling: float) -> list[JobResult]:
        awaited = {task_id for task_id, out in self._out.items() if not (out.scored or out.fault)}
        found = find_results(batch.results, awaited, [RESULT])
        # Asked after looking, so that the answers cover all that was found.
        self.spoiled = self.spoiled or self.shared.read().fault
        for task_id in () if self.spoiled else sorted(awaited):
            out, scored = self._out[task_id], not objection(found.get(task_id))
            out.fault = (out.meter.settle() if scored else out.meter.read()).fault
            if out.fault:
                batch.release(out.job)
                self._failed_in_a_row += 1
                if self._failed_in_a_row >= FAILURES_IN_A_ROW:
                    self.spoiled = out.fault
            elif scored:
                out.scored, self.last_result, self._failed_in_a_row = found[task_id], time.monotonic(), 0
        ripe = [task_id for task_id, out in self._out.items() if out.scored and self._still(out, settling)]
        return [outcome for task_id in ripe if (outcome := self._keep(batch, task_id))]

    def give_up(self, batch: CommandBatch) -> None:
        self.shared.end()
        for out in self._out.values():
            batch.release(out.job)
            out.fault = out.meter.end().fault or self.spoiled

    def faults(self, batch: CommandBatch, ending: str) -> list[JobResult]:
        found, faults = find_results(batch.results, self._out), list[JobResult]()
        for task_id, out in self._out.items():
            source: FaultSource = "model" if out.fault else "environment"
            reason = out.fault or f"{objection(found.get(task_id)) or 'Its result came too late.'} {ending}"
            faults.append(fault_result(out.job, reason, source, echo=bool(faults)))
        return faults

    def _still(self, out: _Out, seconds: float) -> bool:
        assert out.scored is not None
        listing: list[tuple[str, int]] = []
        with contextlib.suppress(OSError):
            listing = sorted((str(path), path.lstat().st_size) for path in out.scored.path.rglob("*"))
        if self._listings.get(out.job.task.id, (None,))[0] != listing:
            self._listings[out.job.task.id] = listing, time.monotonic()
        return time.monotonic() - self._listings[out.job.task.id][1] >= seconds

    def _keep(self, batch: CommandBatch, task_id: str) -> JobResult | None:
        out = self._out[task_id]
        run = find_results(batch.results, [task_id], [RESULT]).get(task_id)
        if run is None or objection(run):  # the runner has taken it back
            out.scored = None
            return None
        job, usage = out.job, out.meter.read().usage
        rollout = (
            None if job.probe else store_run(self._store, job.key, claim_of(job).instruction, run, usage)
        )
        del self._out[task_id]
        batch.release(job)
        out.meter.end()
        return JobResult(rollout=rollout)
