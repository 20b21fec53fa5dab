"""A worker on a machine that shares no disk with the coordinator, and what travels to and from it."""

import io
import shutil
import socket
import tarfile
from dataclasses import dataclass
from pathlib import Path

from harvest.config.rollouts import RolloutSettings
from harvest.envs import open_environment
from harvest.errors import HarvestError, ModelError
from harvest.process.scratch import temporary_folder
from harvest.progress import Progress
from harvest.records import digest
from harvest.rollout.executors.local import LocalExecutor
from harvest.rollout.gateway.client import GatewayClient
from harvest.rollout.gateway.proxy import Place, Tunnel
from harvest.rollout.jobs import Job, JobResult, WorkerSetup
from harvest.rollout.store import RECEIPT, Store, files_in
from harvest.sandbox import Sandbox, why_no_sandbox
from harvest.sandbox.interpreter import find_interpreter


@dataclass(frozen=True)
class RemoteSetup:
    """All that a remote worker is told."""

    setup: WorkerSetup
    proxy: Place
    token: str
    source: str
    interpreter: str

    @classmethod
    def of(cls, setup: WorkerSetup, proxy: Place, token: str) -> "RemoteSetup":
        """A harness that would be confined here is confined there, unless the user lets it go."""
        required = setup.sandbox.required or not (setup.sandbox.allow_unconfined or why_no_sandbox())
        sandbox = setup.sandbox.model_copy(update={"required": required})
        return cls(
            setup.model_copy(update={"sandbox": sandbox}), proxy, token, _source(), _interpreter(setup)
        )


@dataclass(frozen=True)
class Delivery:
    outcome: JobResult
    files: tuple[tuple[str, bytes], ...] = ()

    def store_in(self, store: Store) -> JobResult:
        if self.outcome.rollout is None:
            return self.outcome
        return JobResult(rollout=store.take_in(self.outcome.rollout, self.files))


def pack(harness: Path) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(harness, ".")
    return packed.getvalue()


class RemoteWorker:
    """Plays one job at a time, as the local executor would, and keeps nothing of it."""

    def __init__(self, remote_setup: RemoteSetup) -> None:
        self._remote_setup = remote_setup
        self._scratch = temporary_folder()
        folder = Path(self._scratch.name)
        self._harnesses = folder / "harnesses"
        gateway = remote_setup.setup.gateway.model_copy(update={"socket": str(folder / "gateway")})
        self._setup = remote_setup.setup.model_copy(update={"gateway": gateway, "state": folder / "state"})
        self._tunnel = Tunnel(gateway.socket, remote_setup.proxy, remote_setup.token)
        self._local = LocalExecutor(self._setup, RolloutSettings(workers=1), Progress())

    def objection(self) -> str | None:
        """Why episodes played here could not be compared with the others, or not be played."""
        try:
            self._require_fitness()
        except HarvestError as error:
            return f"{socket.gethostname()}: {error}"
        return None

    def ping(self) -> None:
        """Answers for as long as its machine lives."""

    def play(self, job: Job, harness: bytes) -> Delivery:
        folder = self._harnesses / job.key.harness
        if not folder.exists():
            shutil.rmtree(self._harnesses, ignore_errors=True)
            with tarfile.open(fileobj=io.BytesIO(harness)) as archive:
                archive.extractall(folder, filter="tar")
        (outcome,) = self._local.run([job.model_copy(update={"harness_folder": folder})])
        state = self._setup.state
        # A worker may die between storing its episode and saying so.
        if (rollout := Store(state).find(job.key)) is None:
            delivery = Delivery(outcome)
        else:
            alike: dict[bytes, bytes] = {}  # pickle sends one object once
            files = [(name, alike.setdefault(data, data)) for name, data in files_in(state / rollout.path)]
            delivery = Delivery(JobResult(rollout=rollout), tuple(f for f in files if f[0] != RECEIPT))
        shutil.rmtree(state, ignore_errors=True)
        return delivery

    def close(self) -> None:
        self._local.close()
        self._tunnel.close()
        self._scratch.cleanup()

    def _require_fitness(self) -> None:
        setup = self._setup
        if _source() != self._remote_setup.source:
            raise HarvestError("It has another version of Harvest. Install the same one on every node.")
        if (found := open_environment(setup.environment).fingerprint()) != setup.fingerprint:
            raise HarvestError(
                f"Its environment is '{found}', not '{setup.fingerprint}'. Install the same on every node."
            )
        if (found := _interpreter(setup)) != self._remote_setup.interpreter:
            raise HarvestError(
                f"Its [harness] python is {found}, not {self._remote_setup.interpreter}. Install the same."
            )
        Sandbox(setup.sandbox, setup.harness.python)
        meter, (host, port) = GatewayClient(setup.gateway), self._remote_setup.proxy
        try:
            meter.begin("", 0)
            meter.end()
        except (ModelError, ValueError) as error:
            raise HarvestError(
                f"It cannot reach the gateway at {host}, port {port}. Set [rollouts.options] listen to an "
                "address and port of this machine that the nodes can reach."
            ) from error


def _interpreter(setup: WorkerSetup) -> str:
    return find_interpreter(setup.harness.python).fingerprint() if setup.harness.python else ""


def _source() -> str:
    """Names the code that plays an episode."""
    package = Path(__file__).parents[2]
    paths = sorted(path for part in ("rollout", "envs", "sandbox") for path in (package / part).rglob("*.py"))
    return digest([path.read_text(encoding="utf-8") for path in paths])
