"""The plain path: padded batches through `generate`, for any model that transformers can run."""

from collections.abc import Callable, Sequence
from typing import Any

from harvest.models.chat import ChatRequest
from harvest.models.local.batching import Batcher, GenerationJob, expire
from harvest.models.local.devices import Device
from harvest.models.local.sampling import Sampler, collate
from harvest.models.local.tokenizing import PromptTokenizer

TOKENS_BEFORE_YIELDING = 256
"""After so many, a batch may shed its ended rows and let others in. Its prompts are then read again."""


class PaddedBatches:
    def __init__(
        self,
        reader: PromptTokenizer,
        network: Any,
        device: Device,
        max_rows: int,
        forbidden: Sequence[int],
        extend: Callable[[GenerationJob, int], None],
    ) -> None:
        self._reader, self._network, self._device = reader, network, device
        self._forbidden, self._extend, self._batcher = forbidden, extend, Batcher(device, max_rows)
        self._context = context_of(network)

    def read(self, question: ChatRequest) -> tuple[dict[str, Any], Sequence[int]]:
        inputs = self._reader.read(question)
        return inputs, inputs["input_ids"][0].tolist()

    def submit(self, job: GenerationJob) -> None:
        self._batcher.submit(job, self._run)

    def _run(self, jobs: list[GenerationJob], others_wait: Callable[[], bool]) -> None:
        import torch
        import transformers

        device, network = self._device.name, self._network
        inputs = {
            name: tensor.to(device, network.dtype if tensor.is_floating_point() else tensor.dtype)
            for name, tensor in collate(jobs, network.generation_config.pad_token_id).items()
        }
        width = inputs["input_ids"].shape[1]
        most = max(job.room - len(job.made) for job in jobs)
        most, halted = min(most, self._context - width) if self._context else most, False

        def ended(tokens: Any, *_: object, **__: object) -> Any:
            nonlocal halted  # on MPS, one more step of mere padding follows the last
            for job, token in zip(jobs, tokens[:, -1].tolist(), strict=True):
                if not halted and not job.outcome.done() and not expire(job):
                    self._extend(job, token)
            done, steps = [job.outcome.done() for job in jobs], tokens.shape[1] - width
            running = done.count(False)
            wasteful = 2 * running <= len(jobs) or (running < self._batcher.limit and others_wait())
            halted |= steps >= most or (wasteful and steps >= TOKENS_BEFORE_YIELDING)
            return torch.tensor([halted or over for over in done], device=tokens.device)

        with torch.inference_mode():
            network.generate(
                **inputs,
                max_new_tokens=most,
                do_sample=False,
                logits_processor=transformers.LogitsProcessorList([Sampler(jobs, device, self._forbidden)]),
                stopping_criteria=transformers.StoppingCriteriaList([ended]),
            )


def context_of(network: Any) -> int | None:
    return getattr(network.config.get_text_config(), "max_position_embeddings", None)
