"""Fits a choice head: a logistic regression over each step's options, on a frozen model's states."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from harvest.errors import InputError
from harvest.models.local.choice_head import HEAD_FILE, HeadWeights, OptionEncoder
from harvest.progress import Progress
from harvest.training.examples import Example
from harvest.training.fit.lora import FrozenChatModel
from harvest.training.job import WEIGHTS, FitJob, FitResult

DEPTH = 2 / 3
"""The share of the layers that is run. The last ones prepare the next token, and say less of the options."""
PENALTY = 10.0
"""On the squared weights, against the summed loss, so that it matters less as examples are added."""
MAX_ITERATIONS = 200
Choice = tuple[Any, int]
"""The states of a step's options, and the index of the chosen one."""


def train_head(job: FitJob, folder: Path) -> FitResult:
    model = FrozenChatModel(job)
    if not hasattr(decoder := model.network.get_decoder(), "layers"):
        raise InputError(f"A choice head cannot read a {model.network.config.model_type} model. Use another.")
    layers, progress = max(1, round(DEPTH * len(decoder.layers))), Progress()
    encoder = OptionEncoder(model.network, model.tokenizer.hf_tokenizer, layers)
    progress.begin("reading", len(job.examples) + len(job.held_out), "examples")

    def encode(example: Example) -> Choice:
        states, _ = encoder.encode(example.query, options := list(dict.fromkeys(example.options)))
        progress.advance()
        return states - states.mean(0), options.index(example.options[example.chosen])

    weights, held_out = fit_weights([*map(encode, job.examples)]), [*map(encode, job.held_out)]
    (out := folder / WEIGHTS).mkdir(exist_ok=True)
    for path in job.base.glob("model*.safetensors*"):
        shutil.copyfile(path, out / path.name)
    (out / HEAD_FILE).write_text(HeadWeights(layers=layers, weights=weights.tolist()).model_dump_json())
    if not held_out:
        return FitResult()
    before, after = (_total_loss(held_out, each).item() / len(held_out) for each in (0 * weights, weights))
    return FitResult(loss_before=before, loss_after=after)


def fit_weights(choices: Sequence[Choice]) -> Any:
    """Return the weights that make the chosen options likeliest. Each feature is penalised at unit scale."""
    scale = torch.cat([states for states, _ in choices]).std(0).clamp_min(1e-6)
    weights = torch.zeros_like(scale, requires_grad=True)
    solver = torch.optim.LBFGS([weights], max_iter=MAX_ITERATIONS, line_search_fn="strong_wolfe")

    def objective() -> Any:
        solver.zero_grad()
        loss = _total_loss(choices, weights / scale) + PENALTY * weights.square().sum()
        loss.backward()
        return loss

    solver.step(objective)
    return (weights / scale).detach()


def _total_loss(choices: Sequence[Choice], weights: Any) -> Any:
    return -torch.stack([(states @ weights).log_softmax(0)[chosen] for states, chosen in choices]).sum()
