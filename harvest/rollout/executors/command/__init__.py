"""The command executor: the user's own runner plays and scores, and its results are read as they appear."""

import contextlib
import math
import os
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from gaft import Run
from gaft.readers.osworld import RESULT
from harvest.config.rollouts import RolloutSettings
from harvest.envs import validate_options
from harvest.errors import InputError
from harvest.progress import Progress
from harvest.records import digest
from harvest.rollout.episode import MAX_CALLS_IN_A_TURN
from harvest.rollout.executors.command.batch import (
    CommandBatch,
    claim_for,
    find_results,
    recover_batches,
    store_run,
    why_unscored,
)
from harvest.rollout.gateway.client import GatewayClient
from harvest.rollout.gateway.proxy import GatewayProxy, ListenAddress, parse_host_port
from harvest.rollout.jobs import Job, JobResult, WorkerSetup, fault_result
from harvest.rollout.store import Store
from harvest_core.records import FrozenModel
from ledger.records import FaultSource

MAX_FAILURES_IN_A_ROW = 3
POLL_SECONDS = 1.0
QUIET_SECONDS = 5.0
"""How long a scored folder must stay unchanged before it is stored, as a runner may still write to it."""


class CommandOptions(FrozenModel):
    """[rollouts.options] for the command executor."""

    command: str = Field(pattern=r"^[^\x00]*[^\x00\s][^\x00]*$")
    """Your runner. It runs in the campaign's folder, once for each harness and repeat."""
    listen: ListenAddress = "127.0.0.1"
    """The `HOST` or `HOST:PORT` at which it reaches the gateway."""
    stall_seconds: float = Field(default=math.inf, gt=0)
    """End a call of the runner that gives no result for this long."""


class CommandExecutor:
    """Has the user's own command play and score jobs, and stores the results that it writes."""

    def __init__(self, setup: WorkerSetup, settings: RolloutSettings, progress: Progress) -> None:
        self._options = validate_options(CommandOptions, settings.options, "rollouts")
        if setup.sandbox.required:
            raise InputError(
                "This campaign needs a sandbox, and your own runner is outside Harvest's. If it may run "
                "model-written code, set [sandbox] allow_unconfined = true and leave out `required`."
            )
        self._setup, self._workers = setup, settings.workers
        recover_batches(Store(setup.state), progress)

    def run(self, jobs: Sequence[Job]) -> Generator[JobResult, None, None]:
        """Run the command once for each harness and repeat, since its layout has one folder for a task."""
        groups: dict[tuple[str, str, int], list[Job]] = {}
        for job in jobs:
            if job.task.judged:
                raise InputError(
                    f"The task {job.task.id} is to be judged, but the command executor takes every score "
                    "from your runner. Let it score the task, or use another executor."
                )
            groups.setdefault((job.key.harness, job.key.draw, job.key.repeat), []).append(job)
        for group in groups.values():
            yield from self._run_command(group)

    def close(self) -> None:
        """Do nothing, as no process outlives `run`."""

    def _run_command(self, jobs: list[Job]) -> Iterator[JobResult]:
        setup, options = self._setup, self._options
        monitor = _BatchMonitor(setup, jobs)
        keys = [monitor.shared_client.key, *monitor.keys.values()]
        with (
            GatewayProxy(parse_host_port(options.listen), setup.gateway.socket, keys) as proxy,
            contextlib.closing(CommandBatch(setup.state, jobs, monitor.keys)) as batch,
        ):
            variables = self._command_variables(jobs[0], proxy.url, monitor.shared_client.key)
            batch.start(options.command, setup.environment.folder, variables)
            try:
                while (code := batch.wait(POLL_SECONDS)) is None:
                    yield from monitor.collect_results(batch, QUIET_SECONDS)
                    stalled = time.monotonic() - monitor.last_result_at > options.stall_seconds
                    if monitor.batch_fault or stalled:
                        break
            finally:  # also when the caller wants no more: what is finished is paid for
                last = monitor.collect_results(batch, 0)
                monitor.end_unfinished(batch)
            ending = "It gave no result within stall_seconds." if code is None else f"It exited with {code}."
            last += monitor.unfinished_as_faults(batch, f"{ending} {batch.output_tail()}".strip())
        yield from last

    def _command_variables(self, job: Job, gateway_url: str, key: str) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if name != "ANTHROPIC_AUTH_TOKEN"}
        return inherited | {
            "HARVEST_REPEAT": str(job.key.repeat),
            "HARVEST_MAX_STEPS": str(self._setup.environment.max_steps),
            "HARVEST_WORKERS": str(self._workers),
            "OPENAI_BASE_URL": f"{gateway_url}/v1",
            "OPENAI_API_BASE": f"{gateway_url}/v1",
            "GROUNDING_BASE_URL": f"{gateway_url}/grounding/v1",
            "ANTHROPIC_BASE_URL": gateway_url,
            "OPENAI_API_KEY": key,
            "ANTHROPIC_API_KEY": key,
        }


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


class _BatchMonitor:
    """Stores a batch's results as they appear, except where the backbone failed, which a harness may hide."""

    def __init__(self, setup: WorkerSetup, jobs: list[Job]) -> None:
        self._store, calls = Store(setup.state), MAX_CALLS_IN_A_TURN * setup.environment.max_steps
        self._open = {job.task.id: _OpenJob(job, GatewayClient(setup.gateway)) for job in jobs}
        self.keys = {task_id: entry.gateway.key for task_id, entry in self._open.items()}
        for entry in self._open.values():
            entry.gateway.begin(entry.job.key.id, calls)
        self.shared_client = GatewayClient(setup.gateway)
        self.shared_client.begin(digest([job.key.id for job in jobs]), calls * len(jobs))
        self.batch_fault: str | None = None
        """Set when the backbone has failed a call that could be any task's, or keeps failing."""
        self._failed_in_a_row = 0
        self.last_result_at = time.monotonic()

    def collect_results(self, batch: CommandBatch, quiet_seconds: float) -> list[JobResult]:
        """Store and return the scored results whose folders have not changed for `quiet_seconds`."""
        awaited = {task_id for task_id, entry in self._open.items() if not (entry.scored or entry.fault)}
        found = find_results(batch.results, awaited, [RESULT])
        # Asked after looking, so that the answers cover all that was found.
        self.batch_fault = self.batch_fault or self.shared_client.read_usage().fault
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
        self.shared_client.end()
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
