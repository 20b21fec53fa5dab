"""What passes between the runner and an executor."""

from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Protocol

from harvest.config import BackboneSettings, EnvironmentSettings, HarnessSettings, SandboxSettings
from harvest.records import Task
from harvest.rollout.gateway.client import GatewayAddress
from harvest_core.old_names import keep_old_names
from harvest_core.records import FrozenModel
from ledger.records import Fault, FaultSource, Rollout, RolloutKey


class WorkerSetup(FrozenModel):
    """What all of an executor's episodes have in common."""

    environment: EnvironmentSettings
    backbone: BackboneSettings
    harness: HarnessSettings
    sandbox: SandboxSettings
    deadline_seconds: float
    gateway: GatewayAddress
    state: Path
    fingerprint: str = ""
    """The environment's, which every machine that plays an episode must share."""


class Job(FrozenModel):
    key: RolloutKey
    task: Task
    harness_folder: Path
    probe: bool = False
    """Only learn whether the environment works, with no harness if that can be done. Nothing is stored."""


class JobResult(FrozenModel):
    """A stored rollout or a fault. A probe that went well has neither."""

    rollout: Rollout | None = None
    fault: Fault | None = None
    echo: bool = False
    """One event spoiled many jobs at once, so their number is no sign of an outage."""


class Executor(Protocol):
    """Built from a `WorkerSetup`, `[rollouts]` and a `Progress`. Building starts no episode."""

    def run(self, jobs: Sequence[Job]) -> Generator[JobResult, None, None]:
        """One outcome for each job, as they finish. Closing the iterator starts no further job."""

    def close(self) -> None: ...


def fault_result(
    job: Job, reason: str, source: FaultSource = "environment", *, echo: bool = False
) -> JobResult:
    key = job.key
    fault = Fault(
        campaign=key.campaign,
        rollout=key.id,
        harness=key.harness,
        task_id=key.task_id,
        source=source,
        reason=reason,
    )
    return JobResult(fault=fault, echo=echo)


keep_old_names(__name__)
