"""Carries out a training job with TRL and PEFT. Importing this loads PyTorch."""

from pathlib import Path

import huggingface_hub.constants
import transformers
from accelerate import PartialState

from harvest.errors import HarvestError
from harvest.models.local.devices import is_out_of_memory
from harvest.models.local.loading import progress_bars
from harvest.training.job import JOB, RESULT, FitJob, FitResult
from harvest_core.files import write_atomically

huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # TRL reports each trainer that is built


def fit(folder: Path) -> None:
    """Carry out the job in `folder`. Each of Accelerate's processes calls this."""
    job = FitJob.model_validate_json((folder / JOB).read_bytes())
    transformers.logging.set_verbosity_error()
    transformers.set_seed(0)
    try:
        with progress_bars(shown=False):
            result = _train(job, folder)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise HarvestError(
            "Training ran out of memory. Free some and run the same command, which resumes. Or else train a "
            "smaller model, or on a harness that sends fewer or smaller images."
        ) from error
    if job.objective == "head" or PartialState().is_main_process:
        write_atomically(folder / RESULT, result.model_dump_json().encode())


def _train(job: FitJob, folder: Path) -> FitResult:
    if job.is_ranker:
        from harvest.training.fit.ranker import train_ranker as train
    elif job.objective == "head":
        from harvest.training.fit.head import train_head as train
    elif job.objective == "grpo":
        from harvest.training.fit.grpo import train_grpo as train
    else:
        from harvest.training.fit.sft import train_sft as train
    return train(job, folder)
