"""The command executor: the user's own runner plays and scores, and its results are read as they appear."""

import contextlib
import math
import os
import time
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence

from pydantic import Field

from harvest.config.rollouts import RolloutSettings
from harvest.envs.options import validate_options
from harvest.errors import InputError
from harvest.progress import Progress
from harvest.rollout.executors.command.batch import CommandBatch, recover_batches
from harvest.rollout.executors.command.monitor import BatchMonitor
from harvest.rollout.gateway.proxy import GatewayProxy, ListenAddress, parse_host_port
from harvest.rollout.jobs import Job, JobResult, WorkerSetup
from harvest.rollout.store import Store
from harvest_core.records import FrozenModel

POLL_SECONDS = 1.0
QUIET_SECONDS = 5.0
"""How long a scored folder must stay unchanged before it is stored, as a runner may still write to it."""


class CommandOptions(FrozenModel):
    """[rollouts.options] for the command executor."""

    command: str = Field(pattern=r"^[^\x00]*[^\x00\s][^\x00]*$")
    listen: ListenAddress = "127.0.0.1"
    stall_seconds: float = Field(default=math.inf, gt=0)


class CommandExecutor:
    """Has the user's own command play and score jobs, and stores the results that it writes."""

    def __init__(self, setup: WorkerSetup, settings: RolloutSettings, progress: Progress) -> None:
        self._options = validate_options(CommandOptions, settings.options, "[rollouts.options]")
        if setup.sandbox.required:
            raise InputError(
                "This campaign needs a sandbox, and your own runner is outside Harvest's. If it may run "
                "model-written code, set [sandbox] allow_unconfined = true and leave out `required`."
            )
        self._setup, self._workers = setup, settings.workers
        recover_batches(Store(setup.state), progress)

    def run(self, jobs: Sequence[Job]) -> Generator[JobResult, None, None]:
        """Run the command once for each harness and repeat, since its layout has one folder for a task."""
        groups: dict[tuple[str, str, int], list[Job]] = defaultdict(list)
        for job in jobs:
            if job.task.judged:
                raise InputError(
                    f"The task {job.task.id} is to be judged, but the command executor takes every score "
                    "from your runner. Let it score the task, or use another executor."
                )
            groups[job.key.harness, job.key.draw, job.key.repeat].append(job)
        for group in groups.values():
            yield from self._run_command(group)

    def close(self) -> None:
        """Do nothing, as no process outlives `run`."""

    def _run_command(self, jobs: list[Job]) -> Iterator[JobResult]:
        setup, options = self._setup, self._options
        monitor = BatchMonitor(setup, jobs)
        keys = [monitor.shared_key, *monitor.keys.values()]
        with (
            GatewayProxy(parse_host_port(options.listen), setup.gateway.socket, keys) as proxy,
            contextlib.closing(CommandBatch(setup.state, jobs, monitor.keys)) as batch,
        ):
            variables = self._command_variables(jobs[0], proxy.url, monitor.shared_key)
            batch.start(options.command, setup.environment.folder, variables)
            try:
                while (code := batch.wait(POLL_SECONDS)) is None:
                    yield from monitor.collect_results(batch, QUIET_SECONDS)
                    stalled = time.monotonic() - monitor.last_result_at > options.stall_seconds
                    if monitor.batch_fault or stalled:
                        break
                ending = (
                    "It gave no result within stall_seconds." if code is None else f"It exited with {code}."
                )
            finally:  # also when the caller wants no more: what is finished is paid for
                last = monitor.collect_results(batch, 0)
                monitor.end_unfinished(batch)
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
