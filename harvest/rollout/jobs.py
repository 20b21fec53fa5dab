"""What passes between the runner, an executor and its workers."""

import time
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Protocol

from pydantic import ConfigDict

from gaft import Action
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
    """The environment's fingerprint, which every machine that plays an episode must share."""
    live_steps: Path | None = None
    """Where to leave each step of a judged episode, if the judge can start before the episode ends."""


class Branch(FrozenModel):
    """Where an episode leaves the run that it repeats."""

    step: int
    """The first step that the environment answers anew. The model is asked anew after it."""
    action: str | None = None
    """What to carry out at that step, in place of the recorded action."""
    by_stages: bool = False
    """Whether the state counts as restored if the task's stages hold again, whatever the screens show."""


class Job(FrozenModel):
    """One episode for an executor to play."""

    key: RolloutKey
    task: Task
    harness_folder: Path
    probe: bool = False
    """Only learn whether the environment works, with no harness if that can be done. Nothing is stored."""
    source: Rollout | None = None
    """A stored run to replay. The episode goes live where its harness first does something else."""
    branch: Branch | None = None
    """With it, `source` is a run of this very harness, and the episode goes live at the branch's step."""
    hint: str = ""
    """Added to the task's instruction."""


class JobResult(FrozenModel):
    """How a job went: a stored rollout, or a fault. A probe that went well has neither."""

    rollout: Rollout | None = None
    fault: Fault | None = None
    echo: bool = False
    """Whether the fault is one of many from a single event, so that their number is no sign of an outage."""
    not_restored: bool = False
    """Whether the fault is only that the state of the job's `source` did not come back."""


class StepForJudge(FrozenModel):
    """An action and the screen after it, without the harness's words. Step 0 is the first screen alone."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    rollout_id: str
    number: int
    screenshot: bytes
    action: str
    actions: tuple[Action, ...]
    refused: bool

    def write_to(self, folder: Path) -> None:
        """Leave this step for the judge, as a file. Raises OSError on a machine that lacks the folder."""
        draft = folder / f"{time.time_ns()}-{self.rollout_id}"
        draft.write_bytes(self.model_dump_json().encode())
        draft.rename(draft.with_suffix(".json"))


class Executor(Protocol):
    """Plays jobs. It is built from a `WorkerSetup`, `[rollouts]` and a `Progress`, and starts none then."""

    def run(self, jobs: Sequence[Job]) -> Generator[JobResult, None, None]:
        """Yield one result for each job, as they finish. Closing the iterator starts no further job."""

    def close(self) -> None: ...


def fault_result(
    job: Job, reason: str, source: FaultSource = "environment", *, echo: bool = False
) -> JobResult:
    """Return the result of a job that something other than its harness kept from finishing."""
    episode = job.key.model_dump(include={"campaign", "harness", "task_id"})
    fault = Fault(**episode, rollout=job.key.id, source=source, reason=reason)
    return JobResult(fault=fault, echo=echo)


keep_old_names(__name__)
