"""Replies from a chat or vision model that runs in this process."""

import functools
from pathlib import Path
from typing import Any

from harvest.errors import InputError, RejectedError
from harvest.models.chat import ChatRequest, Conversation, Decoding, Reply
from harvest.models.local.batching import GenerationJob, GenerationPath
from harvest.models.local.choice_head import HEAD_FILE, ChoiceHead
from harvest.models.local.devices import TUNED_CUDA, Device, is_out_of_memory
from harvest.models.local.loading import OTHER_ENGINE, load_network
from harvest.models.local.padded import PaddedBatches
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


class ReplyGenerator:
    """Loads a chat or vision model, and generates replies for many threads at once."""

    def __init__(self, name: str, folder: Path, device: Device, max_rows: int, *, has_vision: bool) -> None:
        try:
            self._tokenizer = PromptTokenizer(folder, has_vision=has_vision)
            # This also settles the tokenizer's own state, after which threads can share it.
            self._tokenizer.prepare(_PROBE)
            self._network = load_network(name, folder, device, has_vision=has_vision)
            self._end_tokens = self._clear_generation_config()
            self._path = self._choose_path(name, device, max_rows)
        except (ImportError, OSError, ValueError, RuntimeError, RejectedError) as error:
            cause = f"It does not fit in {device.name} memory." if is_out_of_memory(error) else error
            one_line = " ".join(str(cause).split())[:400]
            raise InputError(f"Cannot load {folder}: {one_line} {OTHER_ENGINE}") from error
        has_head = (folder / HEAD_FILE).is_file()
        self._head = ChoiceHead(folder, self._network, self._tokenizer.hf_tokenizer) if has_head else None

    def reply(self, request: ChatRequest, deadline: float) -> Reply:
        """Generate one reply. Images are prepared on the caller's thread, while the network serves others."""
        with using_torch():
            if self._head and (chosen := self._head.reply(request)):
                return chosen
            (inputs, tokens), limit = self._path.prepare(request), request.decoding.max_tokens
        length, context = len(tokens), self._path.context_length
        if (max_new_tokens := min(limit, context - length if context else limit)) <= 0:
            raise RejectedError(f"The request has {length} tokens, and this model takes {context}.")
        job = GenerationJob(request, inputs, length, max_new_tokens, deadline)
        if request.options and self._ranking_grammar.is_usable:
            tail = self._tokenizer.hf_tokenizer.decode([token for token in tokens[-8:] if token >= 0])
            if not tail.rstrip().endswith("<think>"):  # reasoning that the template opens must stay free
                job.allowed_tokens = functools.partial(self._ranking_grammar.next_tokens, request.options)
        self._path.submit(job)
        return job.future.result()

    def end_thread(self) -> None:
        self._path.end_thread()

    def _clear_generation_config(self) -> set[int]:
        """Drop the model's own sampling defaults, and return its end tokens."""
        import transformers

        tokenizer, stated = self._tokenizer.hf_tokenizer, self._network.generation_config.eos_token_id
        ends = {*(stated if isinstance(stated, list) else [stated]), tokenizer.eos_token_id} - {None}
        self._network.generation_config = transformers.GenerationConfig(
            eos_token_id=sorted(ends) or None, pad_token_id=tokenizer.pad_token_id or min(ends, default=0)
        )
        return ends

    def _choose_path(self, name: str, device: Device, max_rows: int) -> GenerationPath:
        from harvest.models.local.scheduler import Scheduler

        config = self._network.config
        if obstacle := _why_not_tuned(config, self._tokenizer, device):
            note(f"  local:{name} takes the plain path, which is slower, because of {obstacle}.")
        banned_tokens = [token for key in _PLACEHOLDERS if (token := getattr(config, key, None))]
        kind = PaddedBatches if obstacle else Scheduler
        return kind(self._tokenizer, self._network, device, max_rows, banned_tokens, self._append_token)

    @functools.cached_property
    def _ranking_grammar(self) -> RankingGrammar:
        return RankingGrammar(self._tokenizer.hf_tokenizer.get_vocab(), self._end_tokens)

    def _append_token(self, job: GenerationJob, token: int) -> None:
        """Add a token to a job, and deliver the reply at once if that ends it."""
        job.generated.append(token)
        stops, complete = [stop for stop in job.request.stop if stop], token in self._end_tokens
        if stops and not complete:
            tail = self._tokenizer.decode(job.generated[-2 - max(len(stop.encode()) for stop in stops) :])
            complete = any(stop in tail for stop in stops)
        if complete or len(job.generated) >= job.max_new_tokens:
            text = self._tokenizer.decode(job.generated)
            text = text[: min((text.find(stop) for stop in stops if stop in text), default=len(text))]
            tokens = Tokens(input=job.prompt_length, output=len(job.generated))
            job.future.set_result(Reply(text.strip(), "complete" if complete else "cut_off", tokens))


def _why_not_tuned(config: Any, tokenizer: PromptTokenizer, device: Device) -> str | None:
    """Return what keeps a model off the tuned path, or None."""
    text = config.get_text_config()
    if not device.runs_tuned_path:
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
    return None if tokenizer.matches_processor(_PROBE) else "its processor"
