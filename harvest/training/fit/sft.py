"""Supervised fine-tuning of a chat or vision model on the answers alone, with TRL's SFTTrainer."""

from pathlib import Path
from typing import Any

import torch
import transformers
import trl

from harvest.training.examples import Example
from harvest.training.fit.lora import LoraModel
from harvest.training.fit.trainers import common_settings, row_numbers, train_or_resume
from harvest.training.job import FitJob, FitResult

IGNORED = -100
_PER_TOKEN = {"attention_mask": 1, "token_type_ids": 0, "mm_token_type_ids": 0}
"""The inputs that have a value for each token, with that of an answer's tokens."""


def train_sft(job: FitJob, folder: Path) -> FitResult:
    model, examples = LoraModel(job), (*job.examples, *job.held_out)
    trainer = trl.SFTTrainer(
        model.network,
        trl.SFTConfig(
            **common_settings(job, folder, model.device),
            dataset_kwargs={"skip_prepare_dataset": True},
            max_length=None,
        ),
        data_collator=lambda rows: _labelled_inputs(model, examples[rows[0]["row"]]),
        train_dataset=row_numbers(job.examples),
        processing_class=model.tokenizer.processor,
    )
    trainer.remove_callback(transformers.PrinterCallback)

    def held_out_loss() -> float | None:
        rows = row_numbers(job.held_out, start=len(job.examples))
        return trainer.evaluate(rows)["eval_loss"] if job.held_out else None

    before = held_out_loss()
    train_or_resume(trainer)
    result = FitResult(loss_before=before, loss_after=held_out_loss())
    if trainer.is_world_process_zero():
        model.save(folder)
    return result


def _labelled_inputs(model: LoraModel, example: Example) -> dict[str, Any]:
    inputs, answer = model.encode(example)
    prompt, written = inputs["input_ids"], torch.tensor([answer])
    for name in _PER_TOKEN.keys() & inputs.keys():
        inputs[name] = torch.nn.functional.pad(inputs[name], (0, len(answer)), value=_PER_TOKEN[name])
    labels = torch.cat([torch.full_like(prompt, IGNORED), written], 1)
    return inputs | {"input_ids": torch.cat([prompt, written], 1), "labels": labels}
