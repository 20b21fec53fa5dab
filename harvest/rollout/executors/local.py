"""The default executor: worker processes on this machine."""

import contextlib
import os
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Generator, Sequence

from harvest.config.rollouts import RolloutSettings
from harvest.envs.external import NEEDS_A_RUNNER
from harvest.errors import InputError
from harvest.process import OutputTail, kill_process_group
from harvest.process.janitor import remove_tree
from harvest.process.scratch import janitor_pipe, make_scratch
from harvest.progress import Progress
from harvest.rollout.jobs import Job, JobResult, WorkerSetup, fault_result
from harvest.rollout.worker import SHUTDOWN_GRACE_SECONDS


def require_own_environment(setup: WorkerSetup) -> None:
    if setup.environment.kind == "external":
        raise InputError(NEEDS_A_RUNNER)


class _WorkerProcess:
    def __init__(self, setup: WorkerSetup, news: "queue.SimpleQueue[tuple[_WorkerProcess, bytes]]") -> None:
        self.job: Job | None = None
        self._scratch = make_scratch()
        # Its own session keeps Ctrl-C from reaching a harness, where it would pass for a crash.
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", "harvest.rollout.worker"],
            env=os.environ
            | {"TMPDIR": str(self._scratch), "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            pass_fds=[janitor_pipe()],
        )
        assert process.stdin and process.stdout and process.stderr
        self._orders, self._answers, self.output = process.stdin, process.stdout, OutputTail(process.stderr)
        threading.Thread(target=self._listen, args=(news,), daemon=True).start()
        self.send(setup)

    def send(self, order: WorkerSetup | Job) -> None:
        with contextlib.suppress(BrokenPipeError):  # its death arrives as news
            self._orders.write(order.model_dump_json().encode() + b"\n")
            self._orders.flush()

    def dismiss(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._orders.close()

    def end(self) -> None:
        self.dismiss()
        kill_process_group(self._process, grace_seconds=SHUTDOWN_GRACE_SECONDS + 1)
        remove_tree(self._scratch)

    def _listen(self, news: "queue.SimpleQueue[tuple[_WorkerProcess, bytes]]") -> None:
        with self._answers:
            for line in self._answers:
                if line.endswith(b"\n"):
                    news.put((self, line))
        news.put((self, b""))


class LocalExecutor:
    def __init__(self, setup: WorkerSetup, settings: RolloutSettings, progress: Progress) -> None:
        require_own_environment(setup)
        if settings.options:
            raise InputError("[rollouts.options] is not for the local executor. Set [rollouts] executor.")
        self._setup, self._size = setup, settings.workers
        self._workers: list[_WorkerProcess] = []
        self._news: queue.SimpleQueue[tuple[_WorkerProcess, bytes]] = queue.SimpleQueue()

    def run(self, jobs: Sequence[Job]) -> Generator[JobResult, None, None]:
        waiting = deque(jobs)
        try:
            self._assign(waiting)
            while any(worker.job for worker in self._workers):
                outcome = self._next_outcome()
                self._assign(waiting)  # before the caller's bookkeeping, so that no worker idles
                if outcome is not None:
                    yield outcome
        finally:
            if any(worker.job for worker in self._workers):
                self.close()

    def close(self) -> None:
        workers, self._workers, self._news = self._workers, [], queue.SimpleQueue()
        for worker in workers:
            worker.dismiss()
        for worker in workers:
            worker.end()

    def _assign(self, waiting: deque[Job]) -> None:
        while waiting:
            worker = next((worker for worker in self._workers if worker.job is None), None)
            if worker is None and len(self._workers) == self._size:
                return
            if worker is None:
                self._workers.append(worker := _WorkerProcess(self._setup, self._news))
            worker.job = waiting.popleft()
            worker.send(worker.job)

    def _next_outcome(self) -> JobResult | None:
        worker, line = self._news.get()
        job, worker.job = worker.job, None
        if line:
            return JobResult.model_validate_json(line)
        self._workers.remove(worker)
        worker.end()
        return fault_result(job, f"A worker died. {worker.output.text()}".strip()) if job else None
