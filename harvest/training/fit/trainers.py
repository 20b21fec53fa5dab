"""What the trainers share: their settings, progress messages and checkpoints."""

import json
import os
from collections.abc import Sized
from pathlib import Path
from typing import Any

import datasets
import transformers

from harvest.models.local.devices import Device
from harvest.progress import Progress
from harvest.training.job import FitJob

EXAMPLES_IN_A_STEP = 8
CHECKPOINTS = 10


def examples_in_a_process() -> int:
    """Return each process's share of a step's examples."""
    return max(1, EXAMPLES_IN_A_STEP // int(os.environ.get("WORLD_SIZE", "1")))


def common_settings(job: FitJob, folder: Path, device: Device) -> dict[str, Any]:
    """Return training arguments. Examples go through one at a time, so that none is padded to another."""
    is_grpo = job.objective == "grpo"
    return {
        "output_dir": str(folder / "checkpoints"),
        "per_device_train_batch_size": 1,
        "per_device_eval_batch_size": 1,
        "gradient_accumulation_steps": examples_in_a_process(),
        "num_train_epochs": job.epochs,
        "learning_rate": job.learning_rate,
        "lr_scheduler_type": "constant" if is_grpo else "linear",
        "use_cpu": device.name == "cpu",
        "bf16": device.precision == "bfloat16",
        "fp16": device.precision == "float16",
        "activation_checkpointing": device.name != "cpu",
        # A round of GRPO starts again, as it compares with the weights that played its episodes.
        "save_strategy": "no" if is_grpo else "steps",
        "save_steps": 1 / CHECKPOINTS,
        "save_total_limit": 1,
        "logging_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
        "remove_unused_columns": False,
        "dataloader_pin_memory": False,
        "prediction_loss_only": True,
    }


def row_numbers(examples: Sized, start: int = 0) -> Any:
    """Return a dataset of indexes. Each example's images are read only when its turn comes."""
    return datasets.Dataset.from_dict({"row": range(start, start + len(examples))})


def train_or_resume(trainer: Any) -> None:
    """Train from the last checkpoint that was written whole, and show progress."""
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.add_callback(_ShowProgress())
    written = Path(trainer.args.output_dir).glob("checkpoint-*/trainer_state.json")  # each one's last file
    last = max(written, key=_steps_done, default=None)
    trainer.train(resume_from_checkpoint=str(last.parent) if last and _steps_done(last) else None)


def _steps_done(state: Path) -> int:
    try:
        return int(json.loads(state.read_bytes())["global_step"])
    except ValueError:
        return 0


class _ShowProgress(transformers.TrainerCallback):
    def __init__(self) -> None:
        self._progress = Progress()

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step and state.is_world_process_zero:
            self._progress.note(f"  Resuming after step {state.global_step} of {state.max_steps}.")
        self._progress.begin("training", state.max_steps - state.global_step, "steps")

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.is_world_process_zero:
            self._progress.advance()
