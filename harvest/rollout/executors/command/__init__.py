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
from harvest.rollout.executors.command.batch import CommandBatch, recover
from harvest.rollout.executors.command.watch import Watch
from harvest.rollout.gateway.client import GatewayClient
from harvest.rollout.gateway.proxy import Listen, Proxy, parse_place
from harvest.rollout.jobs import Job, JobResult, WorkerSetup
from harvest.rollout.store import Store
from harvest_core.records import FrozenModel

POLL_SECONDS = 1.0
SETTLING_SECONDS = 5.0
"""A runner may go on writing to a folder, or copying it, after its score is there."""


class CommandOptions(FrozenModel):
    command: str = Field(pattern=r"^[^\x00]*[^\x00\s][^\x00]*$")
    listen: Listen = "127.0.0.1"
    stall_seconds: float = Field(default=math.inf, gt=0)


class CommandExecutor:
    def __init__(self, setup: WorkerSetup, settings: RolloutSettings, progress: Progress) -> None:
        self._options = validate_options(CommandOptions, settings.options, "[rollouts.options]")
        if setup.sandbox.required:
            raise InputError(
                "This campaign needs a sandbox, and your own runner is outside Harvest's. If it may run "
                "model-written code, set [sandbox] allow_unconfined = true and leave out `required`."
            )
        self._setup, self._workers = setup, settings.workers
        recover(Store(setup.state), progress)

    def run(self, jobs: Sequence[Job]) -> Generator[JobResult, None, None]:
        """A runner's layout has one folder for a task, so each repeat is a call of its own."""
        groups: dict[tuple[str, str, int], list[Job]] = defaultdict(list)
        for job in jobs:
            if job.task.judged:
                raise InputError(
                    f"The task {job.task.id} is to be judged, but the command executor takes every score "
                    "from your runner. Let it score the task, or use another executor."
                )
            groups[job.key.harness, job.key.draw, job.key.repeat].append(job)
        for group in groups.values():
            yield from self._call(group)

    def close(self) -> None:
        """Nothing outlives `run`."""

    def _call(self, jobs: list[Job]) -> Iterator[JobResult]:
        setup, options = self._setup, self._options
        with contextlib.ExitStack() as opened:
            watch = Watch(setup, jobs)
            proxy = Proxy(
                parse_place(options.listen), setup.gateway.socket, [watch.shared.key, *watch.keys.values()]
            )
            opened.callback(proxy.close)
            batch = opened.enter_context(contextlib.closing(CommandBatch(setup.state, jobs, watch.keys)))
            batch.start(
                options.command, setup.environment.folder, self._variables(jobs[0], proxy, watch.shared)
            )
            try:
                while (code := batch.wait(POLL_SECONDS)) is None:
                    yield from watch.look(batch, SETTLING_SECONDS)
                    if watch.spoiled or time.monotonic() - watch.last_result > options.stall_seconds:
                        break
                ending = (
                    "It gave no result within stall_seconds." if code is None else f"It exited with {code}."
                )
            finally:  # also when the caller wants no more: what is finished is paid for
                last = watch.look(batch, 0)
                watch.give_up(batch)
            last += watch.faults(batch, f"{ending} {batch.output()}".strip())
        yield from last

    def _variables(self, job: Job, proxy: Proxy, meter: GatewayClient) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if name != "ANTHROPIC_AUTH_TOKEN"}
        return inherited | {
            "HARVEST_REPEAT": str(job.key.repeat),
            "HARVEST_MAX_STEPS": str(self._setup.environment.max_steps),
            "HARVEST_WORKERS": str(self._workers),
            "OPENAI_BASE_URL": f"{proxy.url}/v1",
            "OPENAI_API_BASE": f"{proxy.url}/v1",
            "GROUNDING_BASE_URL": f"{proxy.url}/grounding/v1",
            "ANTHROPIC_BASE_URL": proxy.url,
            "OPENAI_API_KEY": meter.key,
            "ANTHROPIC_API_KEY": meter.key,
        }
