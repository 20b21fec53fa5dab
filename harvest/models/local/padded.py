"""The plain path: padded batches through `generate`, for any model that transformers can run."""

from collections.abc import Callable, Sequence
from typing import Any

from harvest.models.chat import ChatRequest
from harvest.models.local.batching import Batcher, GenerationJob, fail_if_overdue
from harvest.models.local.devices import Device
from harvest.models.local.sampling import Sampler, collate
from harvest.models.local.tokenizing import PromptTokenizer

TOKENS_BEFORE_YIELDING = 256
"""After so many, a batch may shed its ended rows and let others in. Its prompts are then read again."""


class PaddedBatches:
    """Runs generation jobs in padded batches, through transformers' `generate`."""

    def __init__(
        self,
        tokenizer: PromptTokenizer,
        network: Any,
        device: Device,
        max_rows: int,
        banned_tokens: Sequence[int],
        append_token: Callable[[GenerationJob, int], None],
    ) -> None:
        self._tokenizer, self._network, self._device = tokenizer, network, device
        self._banned_tokens, self._append_token, self._batcher = (
            banned_tokens,
            append_token,
            Batcher(device, max_rows),
        )
        self._context = context_length(network)

    def prepare(self, request: ChatRequest) -> tuple[dict[str, Any], Sequence[int]]:
        inputs = self._tokenizer.prepare(request)
        return inputs, inputs["input_ids"][0].tolist()

    def submit(self, job: GenerationJob) -> None:
        self._batcher.submit(job, self._generate_batch)

    def _generate_batch(self, jobs: list[GenerationJob], others_wait: Callable[[], bool]) -> None:
        import torch
        import transformers

        device, network = self._device.name, self._network
        inputs = {
            name: tensor.to(device, network.dtype if tensor.is_floating_point() else tensor.dtype)
            for name, tensor in collate(jobs, network.generation_config.pad_token_id).items()
        }
        width = inputs["input_ids"].shape[1]
        max_steps = max(job.max_new_tokens - len(job.generated) for job in jobs)
        max_steps, halted = min(max_steps, self._context - width) if self._context else max_steps, False

        def stopping_criterion(tokens: Any, *_: object, **__: object) -> Any:
            nonlocal halted  # on MPS, one more step of mere padding follows the last
            for job, token in zip(jobs, tokens[:, -1].tolist(), strict=True):
                if not halted and not job.future.done() and not fail_if_overdue(job):
                    self._append_token(job, token)
            done, steps = [job.future.done() for job in jobs], tokens.shape[1] - width
            running = done.count(False)
            wasteful = 2 * running <= len(jobs) or (running < self._batcher.limit and others_wait())
            halted |= steps >= max_steps or (wasteful and steps >= TOKENS_BEFORE_YIELDING)
            return torch.tensor([halted or over for over in done], device=tokens.device)

        with torch.inference_mode():
            network.generate(
                **inputs,
                max_new_tokens=max_steps,
                do_sample=False,
                logits_processor=transformers.LogitsProcessorList(
                    [Sampler(jobs, device, self._banned_tokens)]
                ),
                stopping_criteria=transformers.StoppingCriteriaList([stopping_criterion]),
            )


def context_length(network: Any) -> int | None:
    return getattr(network.config.get_text_config(), "max_position_embeddings", None)
