"""Replies from a chat or vision model that runs in this process."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from harvest.errors import InputError, RejectedError
from harvest.models.chat import ChatRequest, Conversation, Decoding, Reply
from harvest.models.local.batching import GenerationJob
from harvest.models.local.devices import TUNED_CUDA, Device, is_out_of_memory
from harvest.models.local.loading import OTHER_ENGINE, load_network
from harvest.models.local.padded import PaddedBatches, context_of
from harvest.models.local.shutdown import using_torch
from harvest.models.local.tokenizing import PromptTokenizer
from harvest.models.ranking import RankingGrammar
from harvest.progress import note
from ledger.calls import Tokens

TUNED_MODELS = ("llama", "mistral", "qwen2", "qwen3", "idefics3", "qwen2_vl", "qwen2_5_vl", "qwen3_vl")
"""The model types that are tested against `generate` on the tuned path."""
_FIXED_ROTATIONS = ("default", "linear", "llama3", "yarn")
_PROBE = ChatRequest(Conversation.opening("", "Hello."), Decoding(1))
_PLACEHOLDERS = ("image_token_id", "video_token_id")


class _Path(Protocol):
    def read(self, question: ChatRequest) -> tuple[Any, Sequence[int]]:
        """Gives a job's inputs, and the prompt's tokens."""

    def submit(self, job: GenerationJob) -> None:
        """Queues the job, which gets its outcome on another thread."""


class Generator:
    def __init__(self, name: str, folder: Path, device: Device, max_rows: int, *, sees: bool) -> None:
        try:
            self._reader = PromptTokenizer(folder, sees=sees)
            # This also settles the tokenizer's own state, after which threads can share it.
            self._reader.read(_PROBE)
            self._network = load_network(name, folder, device, sees=sees)
            self._ends, self._context = self._reset_decoding(), context_of(self._network)
            self._path = self._open_path(name, device, max_rows)
        except (ImportError, OSError, ValueError, RuntimeError, RejectedError) as error:
            cause = f"It does not fit in {device.name} memory." if is_out_of_memory(error) else error
            raise InputError(
                f"Cannot load {folder}: {' '.join(str(cause).split())[:400]} {OTHER_ENGINE}"
            ) from error

    def reply(self, question: ChatRequest, deadline: float) -> Reply:
        """Pictures are prepared on the caller's thread, while the network works for others."""
        with using_torch():
            (inputs, tokens), limit = self._path.read(question), question.decoding.max_tokens
        length, context = len(tokens), self._context
        if (room := min(limit, context - length if context else limit)) <= 0:
            raise RejectedError(f"The request has {length} tokens, and this model takes {context}.")
        job = GenerationJob(question, inputs, length, room, deadline)
        if question.options and self._numbers.is_usable and not self._opens_thought(tokens):
            job.allowed = functools.partial(self._numbers.next_tokens, question.options)
        self._path.submit(job)
        return job.outcome.result()

    def _reset_decoding(self) -> set[int]:
        """Leaves decoding to the request alone, and gives the end tokens."""
        import transformers

        tokenizer, stated = self._reader.tokenizer, self._network.generation_config.eos_token_id
        ends = {*(stated if isinstance(stated, list) else [stated]), tokenizer.eos_token_id} - {None}
        self._network.generation_config = transformers.GenerationConfig(
            eos_token_id=sorted(ends) or None, pad_token_id=tokenizer.pad_token_id or min(ends, default=0)
        )
        return ends

    def _open_path(self, name: str, device: Device, max_rows: int) -> _Path:
        from harvest.models.local.scheduler import Scheduler

        config = self._network.config
        if obstacle := _obstacle(config, self._reader, device):
            note(f"  local:{name} takes the plain path, which is slower, because of {obstacle}.")
        forbidden = [token for key in _PLACEHOLDERS if (token := getattr(config, key, None))]
        kind = PaddedBatches if obstacle else Scheduler
        return kind(self._reader, self._network, device, max_rows, forbidden, self._extend)

    @functools.cached_property
    def _numbers(self) -> RankingGrammar:
        return RankingGrammar(self._reader.tokenizer.get_vocab(), self._ends)

    def _opens_thought(self, tokens: Sequence[int]) -> bool:
        """Tells whether the template starts the reply with reasoning, which is left free."""
        tail = self._reader.tokenizer.decode([token for token in tokens[-8:] if token >= 0])
        return bool(tail.rstrip().endswith("<think>"))

    def _extend(self, job: GenerationJob, token: int) -> None:
        """A reply leaves as soon as it ends, however long its batch goes on."""
        job.made.append(token)
        stops, complete = [stop for stop in job.question.stop if stop], token in self._ends
        if stops and not complete:
            tail = self._reader.text(job.made[-2 - max(len(stop.encode()) for stop in stops) :])
            complete = any(stop in tail for stop in stops)
        if complete or len(job.made) >= job.room:
            text = self._reader.text(job.made)
            text = text[: min((text.find(stop) for stop in stops if stop in text), default=len(text))]
            tokens = Tokens(input=job.length, output=len(job.made))
            job.outcome.set_result(Reply(text.strip(), "complete" if complete else "cut_off", tokens))


def _obstacle(config: Any, reader: PromptTokenizer, device: Device) -> str | None:
    """Names what keeps a model off the tuned path."""
    text = config.get_text_config()
    if not device.tuned:
        hint = f" ({TUNED_CUDA}=1 tries it on NVIDIA's)" if device.name == "cuda" else ""
        return f"this GPU, on which the tuned path is untested{hint}"
    if config.model_type not in TUNED_MODELS or text.model_type.removesuffix("_text") not in TUNED_MODELS:
        return f"its architecture, {config.model_type}"
    if getattr(text, "sliding_window", None):
        return "its sliding window"
    if text.rope_parameters.get("rope_type") not in _FIXED_ROTATIONS:
        return "its RoPE scaling"
    if getattr(config, "quantization_config", None):
        return "its quantization"
    return None if reader.reads_in_parts(_PROBE) else "its processor"
