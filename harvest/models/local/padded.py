"""The plain path: padded batches through `generate`, for any model that transformers can run."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harvest.models.chat import ChatRequest
from harvest.models.local.batching import GenerationJob, GenerationPath, Sampler
from harvest.models.local.devices import is_out_of_memory
from harvest.models.local.shutdown import using_torch
from harvest.progress import note

WAITING_SHARE = 0.1
"""The share of the last batch's time that the next one waits for callers who are likely to come back."""
MAX_WAIT_SECONDS = 1.0
BATCHES_BEFORE_GROWING = 20
TOKENS_BEFORE_YIELDING = 256
"""After so many, a batch may shed its ended rows and let others in. Its prompts are then read again."""


@dataclass(eq=False)
class PaddedBatches(GenerationPath):
    """Runs generation jobs in padded batches, through `generate`. The batch size adapts to free memory."""

    def __post_init__(self) -> None:
        self.limit = self.max_rows
        self._expected, self._wait_seconds, self._full_batches = 0, 0.0, 0

    def prepare(self, request: ChatRequest) -> tuple[dict[str, Any], Sequence[int]]:
        inputs = self.tokenizer.prepare(request)
        return inputs, inputs["input_ids"][0].tolist()

    def _serve_queue(self) -> None:
        while batch := self._next_batch():
            started = time.monotonic()
            if live := [job for job in batch if not job.fail_if_overdue()]:
                with using_torch():
                    self._run_batch(live)
            with self._changed:
                self._expected = len(batch) + len(self._queue)
                self._queue[:0] = [job for job in batch if not job.future.done()]
                self._wait_seconds = min(WAITING_SHARE * (time.monotonic() - started), MAX_WAIT_SECONDS)

    def _next_batch(self) -> list[GenerationJob]:
        with self._changed:
            if not self._queue:
                self._has_thread = False
                return []
            # Without this wait, the first caller to come back would always get a batch to itself.
            wanted = min(self._expected, self.limit)
            self._changed.wait_for(lambda: len(self._queue) >= wanted, self._wait_seconds)
            size = 1 if self._queue[0].run_alone else self.limit
            batch, self._queue = self._queue[:size], self._queue[size:]
            return batch

    def _run_batch(self, batch: list[GenerationJob]) -> None:
        try:
            self._generate_batch(batch)
        except Exception as error:
            if not is_out_of_memory(error):
                self._retry_separately(batch, error)
                return
        else:
            self._full_batches += len(batch) == self.limit
            if self._full_batches >= BATCHES_BEFORE_GROWING:  # a lack of memory may have been brief
                self.limit, self._full_batches = min(self.limit + 1 + self.limit // 4, self.max_rows), 0
            return
        self._halve_batch_limit(batch)  # out here, since the error's traceback held on to the tensors

    def _retry_separately(self, batch: list[GenerationJob], error: Exception) -> None:
        """Have each job of a failed batch run by itself, so that one bad request fails no other."""
        for job in batch:
            job.run_alone = True
        if len(batch) == 1:
            batch[0].fail(error)

    def _halve_batch_limit(self, batch: list[GenerationJob]) -> None:
        try:
            self.device.free_memory()
        except RuntimeError as error:  # the device itself is in trouble
            self._retry_separately(batch, error)
        if len(batch) > 1:
            self.limit, self._full_batches = len(batch) // 2, 0
            note(f"  Out of memory on {self.device.name}. Batches now hold {self.limit}.")
        else:
            batch[0].fail(self._out_of_memory_error())

    def _generate_batch(self, jobs: list[GenerationJob]) -> None:
        import torch
        import transformers

        device, network = self.device.name, self.network
        inputs = {
            name: tensor.to(device, network.dtype if tensor.is_floating_point() else tensor.dtype)
            for name, tensor in _collate(jobs, network.generation_config.pad_token_id).items()
        }
        width = inputs["input_ids"].shape[1]
        max_steps = max(job.max_new_tokens - len(job.generated) for job in jobs)
        if self.context_length:
            max_steps = min(max_steps, self.context_length - width)
        sampler, halted = Sampler(jobs, device, self.banned_tokens), False

        def stopping_criterion(tokens: Any, *_: object, **__: object) -> Any:
            nonlocal halted  # on MPS, one more step of mere padding follows the last
            for job, token in zip(jobs, tokens[:, -1].tolist(), strict=True):
                if not halted and not job.future.done() and not job.fail_if_overdue():
                    self.append_token(job, token)
            done, steps = [job.future.done() for job in jobs], tokens.shape[1] - width
            running = done.count(False)
            wasteful = 2 * running <= len(jobs) or (running < self.limit and bool(self._queue))
            halted |= steps >= max_steps or (wasteful and steps >= TOKENS_BEFORE_YIELDING)
            return torch.tensor([halted or over for over in done], device=tokens.device)

        with torch.inference_mode():
            network.generate(
                **inputs,
                max_new_tokens=max_steps,
                do_sample=False,
                logits_processor=transformers.LogitsProcessorList([sampler]),
                stopping_criteria=transformers.StoppingCriteriaList([stopping_criterion]),
            )


def _collate(jobs: Sequence[GenerationJob], pad_token: int) -> dict[str, Any]:
    """Join the jobs' inputs into one batch. Token rows are padded on the left, and images kept in order."""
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
                generated = tensor.new_tensor(job.generated) if name == "input_ids" else tensor[:, -1:]
                row[:, start + shape[1] :] = generated
            by_name.setdefault(name, []).append(row)
    return {name: _pad_and_join(tensors) for name, tensors in by_name.items()}


def _pad_and_join(tensors: list[Any]) -> Any:
    """Concatenate tensors. Their other axes end in zeros, as processors make them for missing tiles."""
    shape = [max(axis) for axis in zip(*(tensor.shape[1:] for tensor in tensors), strict=True)]
    joined = tensors[0].new_zeros((sum(map(len, tensors)), *shape))
    for rows, tensor in zip(joined.split([len(tensor) for tensor in tensors]), tensors, strict=True):
        rows[tuple(map(slice, tensor.shape))] = tensor
    return joined
