"""Collates jobs into one batch, and samples each row with its own settings."""

from collections.abc import Sequence
from typing import Any

from harvest.models.local.batching import GenerationJob


def collate(jobs: Sequence[GenerationJob], pad_token: int) -> dict[str, Any]:
    """Join the jobs' inputs into one batch. Token rows are padded on the left, and images kept in order."""
    import torch

    by_name: dict[str, list[Any]] = {}
    width = max(job.inputs["input_ids"].shape[1] + len(job.generated) for job in jobs)
    for job in jobs:
        shape = job.inputs["input_ids"].shape
        for name, tensor in job.inputs.items():
            row = tensor
            if tensor.shape[:2] == shape and not name.startswith(("pixel", "image")):
                start = width - shape[1] - len(job.generated)
                row = tensor.new_full((1, width, *tensor.shape[2:]), pad_token if name == "input_ids" else 0)
                row[:, start : start + shape[1]] = tensor
                row[:, start + shape[1] :] = (
                    tensor.new_tensor(job.generated) if name == "input_ids" else tensor[:, -1:]
                )
            by_name.setdefault(name, []).append(row)
    return {name: torch.cat(_pad_to_same_shape(tensors)) for name, tensors in by_name.items()}


def _pad_to_same_shape(tensors: list[Any]) -> list[Any]:
    """Pad every axis but the first with zeros at its end, as processors do for missing tiles."""
    import torch

    sizes = [max(axis) for axis in zip(*(tensor.shape[1:] for tensor in tensors), strict=True)]
    return [
        torch.nn.functional.pad(
            tensor,
            [n for axis in reversed(range(len(sizes))) for n in (0, sizes[axis] - tensor.shape[axis + 1])],
        )
        if list(tensor.shape[1:]) != sizes
        else tensor
        for tensor in tensors
    ]


class Sampler:
    """A logits processor after which the top score is a sample. A row's noise depends on that row alone."""

    def __init__(self, jobs: Sequence[GenerationJob], device: str, banned_tokens: Sequence[int]) -> None:
        import torch

        self._jobs, self._banned_tokens = jobs, torch.tensor(banned_tokens, dtype=torch.long, device=device)
        self._rng = torch.Generator(device)
        decodings = [job.request.decoding for job in jobs]
        self._temperatures = torch.tensor([[d.temperature or 1.0] for d in decodings], device=device)
        # Above 1, as a sum of probabilities may be rounded past it.
        top_ps = [d.top_p if d.temperature and d.top_p and d.top_p < 1 else 2.0 for d in decodings]
        self._top_ps = torch.tensor(top_ps, device=device)[:, None] if min(top_ps) < 1 else None

    def __call__(self, _: Any, scores: Any) -> Any:
        import torch

        scores = scores.index_fill(1, self._banned_tokens, -torch.inf) / self._temperatures
        for row, job in enumerate(self._jobs):
            if job.allowed_tokens and not job.future.done():
                kept = scores[row, allowed_tokens := job.allowed_tokens(job.generated)]
                scores[row] = -torch.inf
                scores[row, allowed_tokens] = kept
        if self._top_ps is not None:
            ranked, order = scores.softmax(1).sort(dim=1, descending=True, stable=True)
            beyond = ranked.cumsum(1) - ranked >= self._top_ps
            scores = scores.masked_fill(beyond.scatter(1, order, beyond), -torch.inf)
        noise = torch.ones_like(scores)
        for row, job in enumerate(self._jobs):
            if job.request.decoding.temperature and not job.future.done():
                # Seeded for each token, so that a reply can go on in another batch.
                self._rng.manual_seed(hash((job.request.decoding.seed or 0, len(job.generated))) % 2**63)
                noise[row].exponential_(generator=self._rng)
        return scores - noise.clamp_min(1e-30).log()
