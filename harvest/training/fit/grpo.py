"""One round of GRPO on a chat or vision model, with TRL's GRPOTrainer and episodes that Harvest played."""

import math
import os
from pathlib import Path
from typing import Any

import PIL.Image
import torch
import trl
from trl.trainer.utils import pad

from harvest.training.fit.lora import LoraModel
from harvest.training.fit.trainers import common_settings, examples_in_a_process, row_numbers, train_or_resume
from harvest.training.job import FitJob, FitResult


def train_grpo(job: FitJob, folder: Path) -> FitResult:
    trainer = _PlayedGrpoTrainer(model := LoraModel(job), job, folder)
    train_or_resume(trainer)
    if trainer.is_world_process_zero():
        model.save(folder)
    return FitResult()


class _PlayedGrpoTrainer(trl.GRPOTrainer):
    """Takes the round's examples as its one batch of generations, and TRL splits that into updates.

    TRL's own hook for rollouts wants one completion for each attempt. An episode has one for each model call.
    """

    def __init__(self, model: LoraModel, job: FitJob, folder: Path) -> None:
        processes, in_a_step = int(os.environ.get("WORLD_SIZE", "1")), examples_in_a_process()
        pairs_of_steps = math.ceil(len(job.examples) / (processes * math.lcm(2, in_a_step)))
        self._lora, self._job, self._share = model, job, pairs_of_steps * math.lcm(2, in_a_step)
        settings = trl.GRPOConfig(
            **common_settings(job, folder, model.device),
            max_steps=self._share // in_a_step,
            steps_per_generation=self._share,
            num_generations=2,  # the least that it takes; the advantages come with the examples
            temperature=job.temperature,
            loss_type="grpo",
            disable_dropout=True,
            pad_to_multiple_of=None,
        )
        super().__init__(
            model.network,
            reward_funcs=_no_reward,
            args=settings,
            train_dataset=row_numbers(range(self._share * processes)),
            processing_class=model.tokenizer.processor,
        )

    def _generate_and_score_completions(self, inputs: Any) -> dict[str, Any]:
        """Return this process's share of the examples. Repeats with no advantage fill up its last step."""
        examples, device = self._job.examples, self.accelerator.device
        processes = self.accelerator.num_processes
        rows = range(self.accelerator.process_index, self._share * processes, processes)
        chosen = [examples[row % len(examples)] for row in rows]
        tokens: dict[str, list[Any]] = {"prompt": [], "completion": []}
        for prompt, answer in map(self._lora.encode, chosen):
            tokens["prompt"].append(prompt["input_ids"][0])
            tokens["completion"].append(torch.tensor(answer))
        batch = {}
        for name, side in (("prompt", "left"), ("completion", "right")):
            batch[f"{name}_ids"] = pad(tokens[name], self._tokenizer.pad_token_id, side).to(device)
            batch[f"{name}_mask"] = pad([torch.ones_like(each) for each in tokens[name]], 0, side).to(device)
        if self._lora.tokenizer.has_vision:
            batch["images"] = [example.images for example in chosen]
        advantages = [each.advantage * (row < len(examples)) for row, each in zip(rows, chosen, strict=True)]
        with torch.no_grad():
            when_played = [self._log_probabilities(batch, row) for row in range(len(chosen))]
        return batch | {
            "advantages": torch.tensor(advantages, device=device),
            "old_per_token_logps": torch.cat(when_played),
        }

    def _log_probabilities(self, batch: dict[str, Any], row: int) -> Any:
        one = {name: value[row : row + 1] for name, value in batch.items()}
        tokens, mask = (torch.cat([one[f"prompt_{x}"], one[f"completion_{x}"]], 1) for x in ("ids", "mask"))
        kept = one["completion_ids"].shape[1]
        return self._get_per_token_logps_and_entropies(
            self.model, tokens, mask, kept, images=one.get("images")
        )[0]

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: Any, attention_mask: Any, *arguments: Any, **named: Any
    ) -> Any:
        """Leave out the padding that makes a prompt as long as the round's longest."""
        start = int(attention_mask.any(0).nonzero()[0])
        return super()._get_per_token_logps_and_entropies(
            model, input_ids[:, start:], attention_mask[:, start:], *arguments, **named
        )

    def _get_image_inputs(self, images: list[list[Path]], input_ids: Any) -> Any:
        opened = [[PIL.Image.open(path).convert("RGB") for path in paths] for paths in images]
        return super()._get_image_inputs(opened, input_ids)


def _no_reward(**_: Any) -> list[float]:
    raise AssertionError("TRL requires a reward function, which only its own generation calls.")
