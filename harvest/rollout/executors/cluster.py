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
from harvest.envs import validate_options
from harvest.errors import InputError, MissingExtraError, OutageError
from harvest.progress import Progress
from harvest.rollout.executors.local import refuse_external_environment
from harvest.rollout.executors.remote import RemoteSetup, RemoteWorker, pack_folder, store_remote_result
from harvest.rollout.gateway.proxy import GatewayProxy, ListenAddress, parse_host_port
from harvest.rollout.jobs import Job, JobResult, WorkerSetup, fault_result
from harvest.rollout.store import Store
from harvest.rollout.worker import SHUTDOWN_GRACE_SECONDS
from harvest_core.records import FrozenModel

# With only the first, Ray still sends a report that reporting is off. The second is not a valid URL.
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "off"}
POLL_SECONDS = 1.0
MAX_FAILED_STARTS = 3


class RayOptions(FrozenModel):
    """[rollouts.options] for the Ray executor."""

    address: str = Field(
        default_factory=lambda: os.environ.get("RAY_ADDRESS") or "auto", validate_default=True
    )
    """The head's `HOST:PORT`. If unset, `RAY_ADDRESS` is used where it is set."""
    listen: ListenAddress | None = None
    """The `HOST` or `HOST:PORT` at which nodes reach the gateway. By default, this node's address."""
    cpus: float = Field(default=1, gt=0, le=1024)
    """The CPUs that each worker reserves."""
    resources: dict[str, Annotated[float, Field(gt=0, allow_inf_nan=False)]] = Field(default_factory=dict)
    """Other resources that each worker reserves, such as `{ kvm = 1 }`."""
    wait_seconds: float = Field(default=600, gt=0, allow_inf_nan=False)
    """How long to wait with no worker at all, before the campaign pauses."""

    @field_validator("address")
    @classmethod
    def _check_address(cls, address: str) -> str:
        if address != "auto" and ("://" in address or not parse_host_port(address)[1]):
            raise ValueError("run Harvest on a node of a running cluster, and give auto or its HOST:PORT")
        return address


@dataclass
class _ActorSlot:
    """A Ray actor, and the answer awaited from it: to the check of its node, to a ping, or to `job`."""

    actor: Any
    answer: Any
    usable: bool = False
    job: Job | None = None


class RayExecutor:
    """Plays jobs in Ray actors, and stores the rollouts that they send back."""

    def __init__(self, setup: WorkerSetup, settings: RolloutSettings, progress: Progress) -> None:
        refuse_external_environment(setup)
        self._options = options = validate_options(RayOptions, settings.options, "rollouts")
        self._max_workers, self._progress, self._store = settings.workers, progress, Store(setup.state)
        self._setup, self._slots = setup, list[_ActorSlot]()
        self._remote_setup: RemoteSetup | None = None
        self._harnesses: dict[Path, Any] = {}
        self._node_problems: list[str] = []
        self._failed_starts = 0
        self._opened = contextlib.ExitStack()
        self._ray = self._opened.enter_context(_join_cluster(options.address))
        if _head_reports_usage():
            progress.note(
                "This Ray cluster reports its usage. To stop that, restart its head with "
                "RAY_USAGE_STATS_ENABLED=0 and RAY_USAGE_STATS_REPORT_URL=off."
            )

    def run(self, jobs: Sequence[Job]) -> Generator[JobResult, None, None]:
        waiting, idle_since = deque(jobs), time.monotonic()
        for slot in self._slots:  # a node may have gone since, and each of its workers would waste a try
            if slot.usable and slot.answer is None:
                slot.answer = slot.actor.ping.remote()
        try:
            while waiting or self._busy_slots():
                self._start_actors(len(waiting) + len(self._busy_slots()))
                self._assign_jobs(waiting)
                if not self._busy_slots():
                    self._require_usable_node(time.monotonic() - idle_since)
                for slot in self._wait_for_answers(POLL_SECONDS):
                    if (result := self._handle_answer(slot)) is not None:
                        self._assign_jobs(waiting)  # before the caller's bookkeeping, so that no worker idles
                        yield result
                        idle_since = time.monotonic()
        finally:
            if self._busy_slots():
                self._stop_actors()

    def close(self) -> None:
        with self._opened:
            self._stop_actors()

    def _busy_slots(self) -> list[_ActorSlot]:
        return [slot for slot in self._slots if slot.job]

    def _start_actors(self, wanted: int) -> None:
        """Start actors for so many jobs. One that finds no room waits in Ray until a node joins."""
        options = self._options
        if self._remote_setup is None:
            chosen = parse_host_port(options.listen) if options.listen else None
            listen = chosen or (self._ray.util.get_node_ip_address(), 0)
            proxy = GatewayProxy(listen, self._setup.gateway.socket, [token := secrets.token_hex(16)])
            self._opened.enter_context(proxy)
            self._remote_setup = RemoteSetup.from_local(self._setup, proxy.address[:2], token)
        # An unusable actor is kept, since its successor would be given the same node.
        while len(self._slots) < min(self._max_workers, wanted + len(self._node_problems)):
            reserved = {"num_cpus": options.cpus, "resources": options.resources}
            actor_class = self._ray.remote(**reserved, scheduling_strategy="SPREAD")(RemoteWorker)
            actor = actor_class.remote(self._remote_setup)
            self._slots.append(_ActorSlot(actor, actor.find_problem.remote()))

    def _assign_jobs(self, waiting: deque[Job]) -> None:
        for slot in self._slots:
            if waiting and slot.usable and slot.answer is None:
                job = waiting.popleft()
                if job.harness_folder not in self._harnesses:
                    self._harnesses[job.harness_folder] = self._ray.put(pack_folder(job.harness_folder))
                recorded = job.source and self._setup.state / job.source.path
                source = pack_folder(recorded) if recorded and recorded.is_dir() else b""
                slot.job = job
                slot.answer = slot.actor.play.remote(job, self._harnesses[job.harness_folder], source)

    def _wait_for_answers(self, seconds: float) -> list[_ActorSlot]:
        awaited = {slot.answer: slot for slot in self._slots if slot.answer is not None}
        ready, _ = self._ray.wait(list(awaited), timeout=seconds)
        return [awaited[answer] for answer in ready]

    def _handle_answer(self, slot: _ActorSlot) -> JobResult | None:
        """Take an actor's answer: return its job's result, or note whether its node can be used."""
        job, awaited, slot.job, slot.answer = slot.job, slot.answer, None, None
        try:
            answer = self._ray.get(awaited)
        except self._ray.exceptions.RayError as error:
            self._slots.remove(slot)
            self._ray.kill(slot.actor)
            if job:
                reason = f"A node or its worker was lost. {_error_summary(error)}"
                return fault_result(job, reason, "node", echo=True)
            self._failed_starts += not slot.usable
            if self._failed_starts >= MAX_FAILED_STARTS * self._max_workers:
                raise OutageError(
                    f"Workers do not start on the cluster: {_error_summary(error)}\n"
                    "Install the same Harvest on every node, in the environment that runs Ray."
                ) from error
            return None
        if job:
            self._failed_starts = 0
            return store_remote_result(self._store, *answer)
        slot.usable = answer is None
        if answer is not None:
            if answer not in self._node_problems:
                self._progress.note(f"  A node gets no work. {answer}")
            self._node_problems.append(answer)
        return None

    def _require_usable_node(self, idle_seconds: float) -> None:
        """Pause the campaign if every node has a problem, or none has had room for too long."""
        if len(self._node_problems) == self._max_workers or idle_seconds > self._options.wait_seconds:
            why = " ".join(dict.fromkeys(self._node_problems)) or (
                f"None had room within [rollouts.options] wait_seconds, {self._options.wait_seconds:g}. "
                "Add a node, or lower cpus or resources there."
            )
            raise OutageError(f"Paused, as no node can play an episode. {why}\nFinished rollouts are kept.")

    def _stop_actors(self) -> None:
        """End every actor, after a grace period in which episodes that are nearly done are stored."""
        end = time.monotonic() + SHUTDOWN_GRACE_SECONDS
        closing = [slot.actor.close.remote() for slot in self._slots if slot.usable or slot.answer is None]
        with contextlib.suppress(OutageError):
            while self._busy_slots() and (left := end - time.monotonic()) > 0:
                for slot in self._wait_for_answers(left):
                    self._handle_answer(slot)
        grace = 0 if self._busy_slots() else SHUTDOWN_GRACE_SECONDS
        self._ray.wait(closing, num_returns=len(closing), timeout=grace)
        slots, self._slots, self._node_problems = self._slots, [], []
        for slot in slots:
            self._ray.kill(slot.actor)


@contextlib.contextmanager
def _join_cluster(address: str) -> Iterator[Any]:
    """Connect to a running cluster, and yield `ray`. Starting a head would report usage, so it never does."""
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
            f"Cannot join a Ray cluster at {address}: {_error_summary(error)}\n"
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
    """Return whether the head sends usage reports. Ray cannot be asked, but only such a head lists its OS."""
    try:
        client = importlib.import_module("ray.experimental.internal_kv").internal_kv_get_gcs_client()
        return "os" in importlib.import_module("ray._common.usage.usage_lib").get_cluster_metadata(client)
    except (ImportError, AttributeError, TypeError):
        return False


def _error_summary(error: Exception) -> str:
    return " ".join(str(error).split())[-500:]
