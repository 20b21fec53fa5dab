"""The default executor: worker processes on this machine."""

import contextlib
import os
import sys
import time
from collections import deque
from collections.abc import Generator, Sequence
from multiprocessing.connection import wait

from harvest.config.rollouts import RolloutSettings
from harvest.envs.external import NEEDS_A_RUNNER
from harvest.errors import InputError
from harvest.process import JsonLinesProcess
from harvest.process.janitor import remove_tree
from harvest.process.scratch import janitor_pipe, make_scratch
from harvest.progress import Progress
from harvest.rollout.jobs import Job, JobResult, WorkerSetup, fault_result
from harvest.rollout.worker import SHUTDOWN_GRACE_SECONDS
from harvest_core.old_names import keep_old_names


def refuse_external_environment(setup: WorkerSetup) -> None:
    """Raise InputError if the environment is one that only the user's own runner can play."""
    if setup.environment.kind == "external":
        raise InputError(NEEDS_A_RUNNER)


class _WorkerProcess(JsonLinesProcess):
    """A worker with a temporary folder of its own, and the job that it is playing."""

    def __init__(self, setup: WorkerSetup) -> None:
        self.job: Job | None = None
        self._scratch = make_scratch()
        variables = {"TMPDIR": str(self._scratch), "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        command = [sys.executable, "-P", "-m", "harvest.rollout.worker"]
        super().__init__(command, None, os.environ | variables, [janitor_pipe()])
        self.send_message(setup)

    def send_message(self, message: WorkerSetup | Job) -> None:
        with contextlib.suppress(EOFError):  # a worker's death is noticed when its answer is read
            self.send(message.model_dump_json())
        self.sent_at = time.monotonic()

    def close(self, grace_seconds: float = SHUTDOWN_GRACE_SECONDS + 1) -> None:
        super().close(grace_seconds)
        remove_tree(self._scratch)


class LocalExecutor:
    """Plays jobs in up to `workers` processes, which start as needed and stay for later jobs."""

    def __init__(self, setup: WorkerSetup, settings: RolloutSettings, progress: Progress) -> None:
        refuse_external_environment(setup)
        if settings.options:
            raise InputError("[rollouts.options] is not for the local executor. Set [rollouts] executor.")
        self._setup, self._max_workers = setup, settings.workers
        self._workers: list[_WorkerProcess] = []

    def run(self, jobs: Sequence[Job]) -> Generator[JobResult, None, None]:
        waiting = deque(jobs)
        try:
            self._assign_jobs(waiting)
            while any(worker.job for worker in self._workers):
                result = self._wait_for_result()
                self._assign_jobs(waiting)  # before the caller's bookkeeping, so that no worker idles
                if result is not None:
                    yield result
        finally:
            if any(worker.job for worker in self._workers):
                self.close()

    def close(self) -> None:
        workers, self._workers = self._workers, []
        for worker in workers:
            worker.close_input()
        for worker in workers:
            worker.close()

    def _assign_jobs(self, waiting: deque[Job]) -> None:
        while waiting:
            if not (worker := next((each for each in self._workers if each.job is None), None)):
                if len(self._workers) == self._max_workers:
                    return
                self._workers.append(worker := _WorkerProcess(self._setup))
            worker.job = waiting.popleft()
            worker.send_message(worker.job)

    def _wait_for_result(self) -> JobResult | None:
        """Return the next worker's answer, a fault if it died during a job, or None if it died idle."""
        ready = wait([worker.fileno() for worker in self._workers])
        answered = [worker for worker in self._workers if worker.fileno() in ready]
        worker = min(answered, key=lambda each: each.sent_at)  # so that a quick worker starves no other
        job, worker.job = worker.job, None
        try:
            return JobResult.model_validate_json(worker.receive())
        except EOFError:
            self._workers.remove(worker)
            worker.close()
            return fault_result(job, f"A worker died. {worker.stderr.text()}".strip()) if job else None


keep_old_names(__name__)
