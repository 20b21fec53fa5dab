"""The Ray executor: an actor for each worker, on a cluster that is already running."""

import contextlib
import importlib
import logging
import os
import secrets
import signal
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, field_validator

from harvest.config.rollouts import RolloutSettings
from harvest.envs.options import validate_options
from harvest.errors import InputError, MissingExtraError, OutageError
from harvest.progress import Progress
from harvest.rollout.executors.local import require_own_environment
from harvest.rollout.executors.remote import RemoteSetup, RemoteWorker, pack
from harvest.rollout.gateway.proxy import Listen, Proxy, parse_place
from harvest.rollout.jobs import Job, JobResult, WorkerSetup, fault_result
from harvest.rollout.store import Store
from harvest.rollout.worker import SHUTDOWN_GRACE_SECONDS
from harvest_core.records import FrozenModel

# Told only the first, Ray still reports that reporting is off. The second is no address at all.
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "off"}
POLL_SECONDS = 1.0
FAILED_STARTS = 3


class RayOptions(FrozenModel):
    address: str = Field(
        default_factory=lambda: os.environ.get("RAY_ADDRESS") or "auto", validate_default=True
    )
    listen: Listen | None = None
    cpus: float = Field(default=1, gt=0, le=1024)
    resources: dict[str, Annotated[float, Field(gt=0, allow_inf_nan=False)]] = Field(default_factory=dict)
    wait_seconds: float = Field(default=600, gt=0, allow_inf_nan=False)

    @field_validator("address")
    @classmethod
    def _joins(cls, address: str) -> str:
        if address != "auto" and ("://" in address or not parse_place(address)[1]):
            raise ValueError("run Harvest on a node of a running cluster, and give auto or its HOST:PORT")
        return address


@dataclass
class _Slot:
    """An actor. `answer` is awaited: whether it is fit, whether it is still there, or how `job` went."""

    actor: Any
    answer: Any
    fit: bool = False
    job: Job | None = None


class RayExecutor:
    def __init__(self, setup: WorkerSetup, settings: RolloutSettings, progress: Progress) -> None:
        require_own_environment(setup)
        self._options = options = validate_options(RayOptions, settings.options, "[rollouts.options]")
        self._size, self._progress, self._store = settings.workers, progress, Store(setup.state)
        self._setup, self._slots = setup, list[_Slot]()
        self._remote_setup: RemoteSetup | None = None
        self._harnesses: dict[Path, Any] = {}
        self._objections: list[str] = []
        self._failed_starts = 0
        self._opened = contextlib.ExitStack()
        self._ray = self._opened.enter_context(_joined(options.address))
        if _head_reports_usage():
            progress.note("This Ray cluster reports its usage. docs/executors.md says how to start it quiet.")

    def run(self, jobs: Sequence[Job]) -> Generator[JobResult, None, None]:
        waiting, idle_since = deque(jobs), time.monotonic()
        for slot in self._slots:  # a node may have gone since, and each of its workers would spoil a try
            if slot.fit and slot.answer is None:
                slot.answer = slot.actor.ping.remote()
        try:
            while waiting or self._playing():
                self._hire(len(waiting) + len(self._playing()))
                self._assign(waiting)
                if not self._playing():
                    self._require_hope(time.monotonic() - idle_since)
                for slot in self._answered(POLL_SECONDS):
                    if (outcome := self._hear(slot)) is not None:
                        self._assign(waiting)  # before the caller's bookkeeping, so that no worker idles
                        yield outcome
                        idle_since = time.monotonic()
        finally:
            if self._playing():
                self._dismiss()

    def close(self) -> None:
        with self._opened:
            self._dismiss()

    def _playing(self) -> list[_Slot]:
        return [slot for slot in self._slots if slot.job]

    def _hire(self, wanted: int) -> None:
        """An actor that finds no room waits in Ray, and begins when a node joins."""
        options = self._options
        if self._remote_setup is None:
            listen = (
                parse_place(options.listen) if options.listen else (self._ray.util.get_node_ip_address(), 0)
            )
            proxy = Proxy(listen, self._setup.gateway.socket, [token := secrets.token_hex(16)])
            self._opened.callback(proxy.close)
            self._remote_setup = RemoteSetup.of(self._setup, proxy.place, token)
        # An unfit actor is kept, since its successor would be given the same node.
        while len(self._slots) < min(self._size, wanted + len(self._objections)):
            terms = {
                "num_cpus": options.cpus,
                "resources": options.resources,
                "scheduling_strategy": "SPREAD",
            }
            actor = self._ray.remote(**terms)(RemoteWorker).remote(self._remote_setup)
            self._slots.append(_Slot(actor, actor.objection.remote()))

    def _assign(self, waiting: deque[Job]) -> None:
        for slot in self._slots:
            if waiting and slot.fit and slot.answer is None:
                job = waiting.popleft()
                if job.harness_folder not in self._harnesses:
                    self._harnesses[job.harness_folder] = self._ray.put(pack(job.harness_folder))
                slot.job, slot.answer = job, slot.actor.play.remote(job, self._harnesses[job.harness_folder])

    def _answered(self, seconds: float) -> list[_Slot]:
        awaited = {slot.answer: slot for slot in self._slots if slot.answer is not None}
        ready, _ = self._ray.wait(list(awaited), timeout=seconds)
        return [awaited[answer] for answer in ready]

    def _hear(self, slot: _Slot) -> JobResult | None:
        job, answer, slot.job, slot.answer = slot.job, slot.answer, None, None
        try:
            said = self._ray.get(answer)
        except self._ray.exceptions.RayError as error:
            self._slots.remove(slot)
            self._ray.kill(slot.actor)
            if job:
                return fault_result(job, f"A node or its worker was lost. {_gist(error)}", "node", echo=True)
            self._failed_starts += not slot.fit
            if self._failed_starts >= FAILED_STARTS * self._size:
                raise OutageError(
                    f"Workers do not start on the cluster: {_gist(error)}\n"
                    "Install the same Harvest on every node, in the environment that runs Ray."
                ) from error
            return None
        if job:
            self._failed_starts = 0
            outcome: JobResult = said.store_in(self._store)
            return outcome
        slot.fit = said is None
        if said is not None:
            if said not in self._objections:
                self._progress.note(f"  A node gets no work. {said}")
            self._objections.append(said)
        return None

    def _require_hope(self, idle_seconds: float) -> None:
        if len(self._objections) == self._size or idle_seconds > self._options.wait_seconds:
            why = " ".join(dict.fromkeys(self._objections)) or (
                f"None had room within [rollouts.options] wait_seconds, {self._options.wait_seconds:g}. "
                "Add a node, or lower cpus or resources there."
            )
            raise OutageError(f"Paused, as no node can play an episode. {why}\nFinished rollouts are kept.")

    def _dismiss(self) -> None:
        """Episodes that are all but done are stored, and the next run adopts them."""
        end = time.monotonic() + SHUTDOWN_GRACE_SECONDS
        closing = [slot.actor.close.remote() for slot in self._slots if slot.fit or slot.answer is None]
        with contextlib.suppress(OutageError):
            while self._playing() and (left := end - time.monotonic()) > 0:
                for slot in self._answered(left):
                    self._hear(slot)
        self._ray.wait(
            closing, num_returns=len(closing), timeout=0 if self._playing() else SHUTDOWN_GRACE_SECONDS
        )
        slots, self._slots, self._objections = self._slots, [], []
        for slot in slots:
            self._ray.kill(slot.actor)


@contextlib.contextmanager
def _joined(address: str) -> Iterator[Any]:
    """Harvest never starts Ray: it is a head node that reports usage and asks for cloud metadata."""
    os.environ.update(QUIET)
    try:
        ray = importlib.import_module("ray")
    except ImportError as error:
        raise MissingExtraError("Ray", "ray") from error
    if ray.is_initialized():
        yield ray
        return
    if os.environ.get("RAY_ADDRESS") == "local":  # it would override auto, and start a cluster
        del os.environ["RAY_ADDRESS"]
    # Whatever log_to_driver says, Ray tells of a lost node on stdout, which is for our data.
    ray._private.worker._worker_logs_enabled = False
    ours = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(
            f"Cannot join a Ray cluster at {address}: {_gist(error)}\n"
            "Start a node on this machine with `ray start`, or correct [rollouts.options] address."
        ) from error
    finally:
        with contextlib.suppress(ValueError, TypeError):  # outside the main thread, Ray set none either
            signal.signal(signal.SIGTERM, ours)
    try:
        yield ray
    finally:
        ray.shutdown()


def _head_reports_usage() -> bool:
    """Ray has no public way to ask. A head that reports describes itself more fully."""
    try:
        client = importlib.import_module("ray.experimental.internal_kv").internal_kv_get_gcs_client()
        return "os" in importlib.import_module("ray._common.usage.usage_lib").get_cluster_metadata(client)
    except (ImportError, AttributeError, TypeError):
        return False


def _gist(error: Exception) -> str:
    return " ".join(str(error).split())[-500:]
