"""Trains a ranker to give the chosen option a larger share of the softmax over all that were listed."""

import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
import transformers

from harvest.models.local import Ranker
from harvest.training.base import CPU
from harvest.training.examples import Example
from harvest.training.fit.trainers import common_settings, row_numbers, train_or_resume
from harvest.training.job import WEIGHTS, FitJob, FitResult

MAX_OPTIONS = 64
"""Of a longer list, the chosen one and a fixed sample of the rest. That bounds the memory."""
CLIP = 0.2
"""GRPO's usual limit on the change in an answer's probability."""


def train_ranker(job: FitJob, folder: Path) -> FitResult:
    ranker = Ranker(job.previous / WEIGHTS if job.previous else job.base, CPU)
    ranker.network.float().get_input_embeddings().requires_grad_(False)  # most words never come up
    before = _mean_loss(ranker, job.held_out)
    train_or_resume(_RankerTrainer(ranker, job, folder))
    ranker.network.save_pretrained(folder / WEIGHTS)
    return FitResult(loss_before=before, loss_after=_mean_loss(ranker, job.held_out))


class _RankerTrainer(transformers.Trainer):
    """transformers' trainer, on which TRL's are built. Those score generated tokens, and not a list."""

    loss_is_scaled_for_ga = False

    def __init__(self, ranker: Ranker, job: FitJob, folder: Path) -> None:
        settings = transformers.TrainingArguments(**common_settings(job, folder, CPU))
        super().__init__(ranker.network, settings, _first_row, row_numbers(job.examples))
        self._ranker, self._job, self._when_played = ranker, job, []
        if job.objective == "grpo":
            with torch.no_grad():
                self._when_played = [_log_probability(ranker, each, job.temperature) for each in job.examples]

    def compute_loss(self, model: Any, inputs: Any, *_: Any, **__: Any) -> Any:
        example = self._job.examples[row := inputs["row"]]
        if self._job.objective != "grpo":
            return -_log_probability(self._ranker, example)
        model.eval()  # dropout would change the probability as if the weights had
        ratio = (
            _log_probability(self._ranker, example, self._job.temperature) - self._when_played[row]
        ).exp()
        return -torch.min(ratio * example.advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * example.advantage)


def _first_row(rows: list[Any]) -> Any:
    return rows[0]


def _log_probability(ranker: Ranker, example: Example, temperature: float = 1.0) -> Any:
    """Return the log probability of the chosen option's text. Options with the same text count together."""
    counts, chosen = Counter(example.options), example.options[example.chosen]
    others = [option for option in counts if option != chosen]
    texts = [chosen, *random.Random(0).sample(others, min(len(others), MAX_OPTIONS - 1))]
    logits = ranker.forward(example.query, texts)[0] / temperature
    return (logits + torch.tensor([counts[text] for text in texts]).log()).log_softmax(0)[0]


def _mean_loss(ranker: Ranker, examples: Sequence[Example]) -> float | None:
    ranker.network.eval()
    with torch.no_grad():
        return fmean(-_log_probability(ranker, each).item() for each in examples) if examples else None
