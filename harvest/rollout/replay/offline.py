"""Replays stored runs with another harness, with no environment and no model."""

import contextlib
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from dataclasses import dataclass
from pathlib import Path

from harvest.envs import Environment, masker_for, open_environment
from harvest.errors import ModelError
from harvest.rollout.episode import Episode
from harvest.rollout.gateway.offline import OfflineGateway
from harvest.rollout.harness import HarnessProcess
from harvest.rollout.jobs import Job, WorkerSetup
from harvest.rollout.replay.difference import Difference, first_difference
from harvest.rollout.replay.drivers import OfflineDriver
from harvest.rollout.replay.transcript import NotReplayableError, Transcript
from harvest.rollout.store import Store
from harvest.sandbox import Sandbox
from harvest_core.threads import DaemonPool
from ledger.records import Rollout
from ledger.replays import ReplayOutcome

MAX_PROCESSES = 8
RUNS_PER_PROCESS = 8
"""At least, as starting a sandbox costs about as much as replaying so many."""
SELF_CHECKS = 6
"""If a harness repeats so many of its own runs, it is trusted with the rest."""
SPARE_SECONDS = 20.0
"""A replay may take so much longer than its recording. Past that it counts as changed, and is played."""


@dataclass(frozen=True)
class Replayed:
    """How a harness's outputs compare with those of a recorded run."""

    outcome: ReplayOutcome
    difference: Difference | None = None
    reason: str | None = None
    """The first output that differs, or why the run cannot be replayed."""


@dataclass(frozen=True)
class Replayer:
    """Replays the runs under `recordings`, and stores the unchanged ones under `setup.state` if `keeps`."""

    setup: WorkerSetup
    recordings: Path
    keeps: bool = True

    def replay(
        self, jobs: Sequence[Job], folder_of: Callable[[str], Path], advance: Callable[[], None]
    ) -> list[Replayed]:
        """Replay each job's source. `folder_of` gives the folder of a harness, by its version.

        Runs that differ are also replayed with their own harness, which may never do the same thing twice.
        """
        found = self._replay_all(jobs, advance, keeps=self.keeps)
        changed = [(n, job.source) for n, job in enumerate(jobs) if found[n].difference and job.source]
        sample = changed[:: max(1, len(changed) // SELF_CHECKS)]
        for part in (sample, [each for each in changed if each not in sample]):
            own = [jobs[n].model_copy(update={"harness_folder": folder_of(run.harness)}) for n, run in part]
            repeated = self._replay_all(own, lambda: None, keeps=False)
            for (n, _), again in zip(part, repeated, strict=True):
                if again.difference:
                    reason = f"its own harness does not repeat it: {again.difference} differs"
                    found[n] = Replayed("unreplayable", again.difference, reason)
            if not any(again.difference for again in repeated):
                break
        return found

    def _replay_all(self, jobs: Sequence[Job], advance: Callable[[], None], *, keeps: bool) -> list[Replayed]:
        if not jobs:
            return []
        environment = open_environment(self.setup.environment)
        sandbox = Sandbox(self.setup.sandbox, self.setup.harness.python)
        waiting, found, lock = deque(enumerate(jobs)), dict[int, Replayed](), threading.Lock()

        def take_job() -> tuple[int, Job] | None:
            with lock:
                return waiting.popleft() if waiting else None

        def replay_in_turn(gateway: OfflineGateway) -> None:
            """Use harness processes of this thread alone, as a sandbox dies with the thread that made it."""
            harnesses: dict[Path, HarnessProcess] = {}
            with contextlib.ExitStack() as running:
                for number, job in iter(take_job, None):
                    if (folder := job.harness_folder) not in harnesses:
                        harness = HarnessProcess(folder, self.setup.harness.entry, gateway.client(), sandbox)
                        harnesses[folder] = running.enter_context(contextlib.closing(harness))
                    found[number] = self._compare(job, environment, harnesses[folder], keeps=keeps)
                    with lock:
                        advance()

        count = min(math.ceil(len(jobs) / RUNS_PER_PROCESS), (os.cpu_count() or 1) + 1, MAX_PROCESSES)
        with OfflineGateway(masker_for(environment)) as gateway:
            pool = DaemonPool(count)
            threads = [pool.submit(replay_in_turn, gateway) for _ in range(count)]
            try:
                wait(threads, return_when=FIRST_EXCEPTION)
            finally:
                with lock:
                    waiting.clear()
            wait(threads)
            for thread in threads:
                thread.result()
        return [found[number] for number in range(len(jobs))]

    def _compare(
        self, job: Job, environment: Environment, harness: HarnessProcess, *, keeps: bool
    ) -> Replayed:
        source = job.source
        assert source is not None
        try:
            driver = OfflineDriver(environment, contextlib.nullcontext, self.recordings, source)
        except NotReplayableError as error:
            return Replayed("unreplayable", reason=str(error))
        differences: list[Difference | None] = []

        def should_store(rollout: Rollout, transcript: Transcript) -> bool:
            folder = self.recordings / source.path
            differences.append(first_difference(driver.transcript, folder, transcript, rollout.error))
            return keeps and differences[0] is None and not Store(self.setup.state).find(job.key)

        deadline = min(self.setup.deadline_seconds, source.seconds + SPARE_SECONDS)
        setup = self.setup.model_copy(update={"deadline_seconds": deadline, "live_steps": None})
        try:
            Episode(setup, driver, harness).play(job, should_store)
        except ModelError as error:
            return Replayed("unreplayable", reason=str(error))
        (difference,) = differences
        return Replayed("changed", difference, str(difference)) if difference else Replayed("unchanged")
