"""A worker process: one environment, playing the jobs on its stdin and answering on its stdout."""

import contextlib
import math
import os
import queue
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from gaft import read_run
from harvest.envs import open_environment
from harvest.errors import DiskError, HarvestError, InfrastructureError, InputError, ModelError, StartError
from harvest.progress import note
from harvest.rollout.episode import Episode
from harvest.rollout.gateway.client import GatewayClient
from harvest.rollout.harness import HarnessProcess
from harvest.rollout.jobs import Job, JobResult, WorkerSetup, fault_result
from harvest.rollout.recording import require_valid_screenshot
from harvest.rollout.replay.branch import BranchDriver, HintDriver
from harvest.rollout.replay.drivers import LiveDriver, NotRestoredError, ReplayDriver
from harvest.rollout.replay.transcript import NotReplayableError
from harvest.rollout.store import Store
from harvest.sandbox import Sandbox
from harvest_core.threads import start_thread

SHUTDOWN_GRACE_SECONDS = 10.0
MAX_PROBED_ACTIONS = 3


class Worker:
    """Plays jobs one at a time, and keeps the environment and the harness process from one to the next."""

    def __init__(self, setup: WorkerSetup) -> None:
        self._setup = setup
        self._environment = open_environment(setup.environment)
        self._harnesses: dict[Path, HarnessProcess] = {}
        self._call_started = math.inf

    def exit_when_hung(self) -> None:
        """Wait until a call to the environment has outlasted `patience_seconds`, and then end the process."""
        while time.monotonic() - self._call_started <= self._setup.environment.patience_seconds:
            time.sleep(0.5)
        note("The environment did not answer within [environment] patience_seconds.")
        _kill_self_and_children()

    def play(self, job: Job) -> JobResult:
        """Play a job or a probe, and turn any failure that is not the harness's into a fault."""
        try:
            if job.probe:
                self._probe(job)
                return JobResult()
            driver = self._driver_for(job)
            return JobResult(rollout=Episode(self._setup, driver, self._harness_for(job)).play(job))
        except (NotRestoredError, NotReplayableError) as error:
            return fault_result(job, str(error)).model_copy(update={"not_restored": True})
        except (ModelError, StartError) as error:
            return fault_result(job, str(error), "model" if isinstance(error, ModelError) else "start")
        except (DiskError, OSError) as error:  # a probe stores nothing, so it would never show this
            self.close()
            return fault_result(job, str(error), "node")
        except Exception as error:  # an environment may be anyone's code
            self.close()
            return fault_result(job, str(error) if isinstance(error, HarvestError) else repr(error))

    def close(self) -> None:
        for harness in self._harnesses.values():
            harness.close()
        with self._watch_for_hang():
            self._environment.close()

    def _probe(self, job: Job) -> None:
        """Check the environment by repeating a stored episode's first actions, as it may take no input."""
        with self._watch_for_hang():
            require_valid_screenshot(self._environment.reset(job.task))
        stored = Store(self._setup.state).find(job.key)
        steps = read_run(self._setup.state / stored.path).steps if stored else ()
        for action in [step.source for step in steps[:MAX_PROBED_ACTIONS]] or ["WAIT"]:
            with self._watch_for_hang():
                result = self._environment.step(action)
            require_valid_screenshot(result.observation)
            if result.done:
                break
        if not job.task.judged:
            with self._watch_for_hang():
                self._environment.evaluate()

    def _driver_for(self, job: Job) -> LiveDriver:
        parts, state = (self._environment, self._watch_for_hang), self._setup.state
        if job.source and job.branch:
            return BranchDriver(*parts, state, job.source, job.branch, new_seed=job.key.id)
        if job.source:
            return ReplayDriver(*parts, state, job.source)
        return HintDriver(*parts, job.hint) if job.hint else LiveDriver(*parts)

    def _harness_for(self, job: Job) -> HarnessProcess:
        """Return the job's harness. The one before it is kept too, as two harnesses often take turns."""
        setup, folder = self._setup, job.harness_folder
        if (harness := self._harnesses.pop(folder, None)) is None:
            if len(self._harnesses) > 1:
                self._harnesses.pop(next(iter(self._harnesses))).close()
            try:
                sandbox = Sandbox(setup.sandbox, setup.harness.python)
            except InputError as error:
                raise StartError(f"The harness no longer starts: {error}") from error
            harness = HarnessProcess(folder, setup.harness.entry, GatewayClient(setup.gateway), sandbox)
        self._harnesses[folder] = harness
        return harness

    @contextlib.contextmanager
    def _watch_for_hang(self) -> Iterator[None]:
        self._call_started = time.monotonic()
        try:
            yield
        except OSError as error:
            raise InfrastructureError(repr(error)) from error
        finally:
            self._call_started = math.inf


def _kill_self_and_children() -> None:
    """End this process and its children. The executor gave it a session and a temporary folder."""
    shutil.rmtree(tempfile.gettempdir(), ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _read_stdin(lines: queue.SimpleQueue[bytes]) -> None:
    """Queue each line of input. When the input closes, allow a grace period and then end the process."""
    for line in sys.stdin.buffer:
        lines.put(line)
    lines.put(b"")  # the coordinator is done, or dead
    time.sleep(SHUTDOWN_GRACE_SECONDS)
    _kill_self_and_children()


def main() -> None:
    """Read a WorkerSetup and then jobs from stdin, and write each result to stdout, all as JSON lines."""
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    start_thread(_read_stdin, lines)
    worker = Worker(WorkerSetup.model_validate_json(lines.get()))
    start_thread(worker.exit_when_hung)
    with contextlib.closing(worker), contextlib.suppress(BrokenPipeError):
        for line in iter(lines.get, b""):
            answers.write(worker.play(Job.model_validate_json(line)).model_dump_json().encode() + b"\n")
    _kill_self_and_children()


if __name__ == "__main__":
    main()
