"""One pass of training, as a file that this process or Accelerate's processes carry out."""

import subprocess
import sys
from pathlib import Path
from typing import Literal

from harvest.errors import HarvestError
from harvest.models.machine import nvidia_gpus
from harvest.progress import note
from harvest.training.examples import Example
from harvest_core.files import write_atomically
from harvest_core.records import FrozenModel

JOB, RESULT, WEIGHTS, ADAPTER = "job.json", "result.json", "weights", "adapter"
"""In a job's folder."""


class FitJob(FrozenModel):
    """All that a trainer needs. It writes WEIGHTS, for a chat model ADAPTER too, and lastly RESULT."""

    objective: Literal["sft", "grpo", "head"]
    base: Path
    name: str = "base"
    """The base's, for messages."""
    is_ranker: bool
    previous: Path | None = None
    """The folder of the job to go on from."""
    examples: tuple[Example, ...]
    held_out: tuple[Example, ...] = ()
    epochs: int = 1
    learning_rate: float
    temperature: float = 1.0
    """For GRPO: that at which the examples were sampled."""


class FitResult(FrozenModel):
    """The mean loss on the held-out examples, if there are any."""

    loss_before: float | None = None
    loss_after: float | None = None


def run_job(job: FitJob, folder: Path) -> FitResult:
    """Train in `folder`, from its last checkpoint if it has one. With several GPUs, Accelerate uses each."""
    if not (folder / RESULT).exists():
        write_atomically(folder / JOB, job.model_dump_json().encode())
        if not job.is_ranker and job.objective != "head" and (gpus := len(nvidia_gpus())) > 1:
            _launch_on_gpus(folder, gpus)
        else:
            from harvest.training.fit import fit

            fit(folder)
    return FitResult.model_validate_json((folder / RESULT).read_bytes())


def _launch_on_gpus(folder: Path, gpus: int) -> None:
    note(f"  Accelerate trains on {gpus} GPUs.")
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", f"--num_processes={gpus}"]
    options = ["--num_machines=1", "--mixed_precision=no", "--dynamo_backend=no"]
    command = [*launcher, *options, "--module", "harvest.training.fit", str(folder)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=2) as process:  # stdout is for --json
        try:
            process.wait()
        finally:
            process.terminate()  # unlike a kill, this lets it end its own processes
    if process.returncode:
        raise HarvestError(
            "Training failed, and Accelerate's output above says why. The same command resumes."
        )
