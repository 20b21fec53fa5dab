"""Requests as the rows of one batch: each has its own padding, sampling and end."""

from collections.abc import Sequence
from typing import Any

from harvest.models.local.batching import GenerationJob


def collate(jobs: Sequence[GenerationJob], pad_token: int) -> dict[str, Any]:
    """What has an entry for each token is padded on the left. Pictures are joined in row order."""
    import torch

    by_name: dict[str, list[Any]] = {}
    width = max(job.inputs["input_ids"].shape[1] + len(job.made) for job in jobs)
    for job in jobs:
        shape = job.inputs["input_ids"].shape
        for name, tensor in job.inputs.items():
            row = tensor
            if tensor.shape[:2] == shape and not name.startswith(("pixel", "image")):
                start = width - shape[1] - len(job.made)
                row = tensor.new_full((1, width, *tensor.shape[2:]), pad_token if name == "input_ids" else 0)
                row[:, start : start + shape[1]] = tensor
                row[:, start + shape[1] :] = (
                    tensor.new_tensor(job.made) if name == "input_ids" else tensor[:, -1:]
                )
            by_name.setdefault(name, []).append(row)
    return {name: torch.cat(_evened(tensors)) for name, tensors in by_name.items()}


def _evened(tensors: list[Any]) -> list[Any]:
    """With zeros after the end of every axis but the first, as processors fill in for missing tiles."""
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

    def __init__(self, jobs: Sequence[GenerationJob], device: str, forbidden: Sequence[int]) -> None:
        import torch

        self._jobs, self._forbidden = jobs, torch.tensor(forbidden, dtype=torch.long, device=device)
        self._source = torch.Generator(device)
        decodings = [job.question.decoding for job in jobs]
        self._temperatures = torch.tensor([[d.temperature or 1.0] for d in decodings], device=device)
        # Above 1, as a sum of probabilities may be rounded past it.
        shares = [d.top_p if d.temperature and d.top_p and d.top_p < 1 else 2.0 for d in decodings]
        self._shares = torch.tensor(shares, device=device)[:, None] if min(shares) < 1 else None

    def __call__(self, _: Any, scores: Any) -> Any:
        import torch

        scores = scores.index_fill(1, self._forbidden, -torch.inf) / self._temperatures
        for row, job in enumerate(self._jobs):
            if job.allowed and not job.outcome.done():
                kept = scores[row, allowed := job.allowed(job.made)]
                scores[row] = -torch.inf
                scores[row, allowed] = kept
        if self._shares is not None:
            ranked, order = scores.softmax(1).sort(dim=1, descending=True, stable=True)
            beyond = ranked.cumsum(1) - ranked >= self._shares
            scores = scores.masked_fill(beyond.scatter(1, order, beyond), -torch.inf)
        noise = torch.ones_like(scores)
        for row, job in enumerate(self._jobs):
            if job.question.decoding.temperature and not job.outcome.done():
                # Seeded for each token, so that a reply can go on in another batch.
                self._source.manual_seed(hash((job.question.decoding.seed or 0, len(job.made))) % 2**63)
                noise[row].exponential_(generator=self._source)
        return scores - noise.clamp_min(1e-30).log()
