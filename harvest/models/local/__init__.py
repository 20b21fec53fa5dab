"""`local:NAME`: a ranking, embedding, chat or vision model, from the Hugging Face hub or a folder."""

import contextlib
import functools
import importlib.util
import json
import threading
import time
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harvest.config import ModelSettings
from harvest.errors import InputError, MissingExtraError
from harvest.models import Ranking
from harvest.models.chat import ChatRequest, Reply
from harvest.models.local.choice_head import HEAD_FILE
from harvest.models.local.devices import Device, pick_device
from harvest.models.local.generation import ReplyGenerator
from harvest.models.local.loading import progress_bars, require_memory
from harvest.models.local.shutdown import using_torch
from harvest.models.machine import usable_cores
from harvest.models.weights import download, fingerprint_of, read_model_config

POOLING = "1_Pooling/config.json"
LOGITS_PER_COSINE = 20.0
"""The scale at which sentence-transformers' ranking loss trains by default."""
MAX_EMBEDDED_TOKENS = 256
_MEAN, _CLS = ["pooling_mode_mean_tokens"], ["pooling_mode_cls_token"]
RANKING_BATCH = 64
MAX_CACHED_SCORES = 200_000
_CONFIG_FILES = ["config.json", "generation_config.json", "*processor_config.json", POOLING, HEAD_FILE]
_TOKENIZER_FILES = ["tokenizer*", "*_tokens*.json", "vocab.*", "merges.txt", "chat_template.*"]
_NEEDED_FILES = ["model*.safetensors*", *_CONFIG_FILES, *_TOKENIZER_FILES]
_CHAT_KINDS = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")
# By folder, so that the weights are loaded once whoever uses them, and under whatever name.
_GENERATORS: weakref.WeakValueDictionary[Path, ReplyGenerator] = weakref.WeakValueDictionary()
_LOADING = threading.Lock()


class Ranker:
    """A cross-encoder or, if its folder says how to pool, an embedding model that scores by cosine."""

    def __init__(self, folder: Path, device: Device) -> None:
        import transformers

        kind, self._pooling = transformers.AutoModelForSequenceClassification, None
        if (path := folder / POOLING).is_file():
            kind, stated = transformers.AutoModel, json.loads(path.read_bytes())
            self._pooling = [key for key, used in stated.items() if key.startswith("pooling_mode") and used]
            if self._pooling not in (_MEAN, _CLS):
                raise InputError(f"{path} asks for neither mean nor CLS pooling. Use another model.")
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        place = device.name if device.runs_tuned_path else "cpu"
        self.network = kind.from_pretrained(folder).to(place).eval()  # same precision, so same fingerprint

    def score(self, query: str, documents: list[str]) -> list[tuple[float, int]]:
        """Return each document's logit, with the number of tokens in it and the query."""
        import torch

        with torch.inference_mode():
            logits, lengths = self.forward(query, documents)
        return list(zip(logits.tolist(), lengths.tolist(), strict=True))

    def forward(self, query: str, documents: list[str]) -> tuple[Any, Any]:
        """Return the same as tensors, through which training can take gradients."""
        if self._pooling:
            # Apart, so that short documents are not padded to the length of a long query.
            query_vectors, query_lengths = self._embed([query])
            vectors, lengths = self._embed(documents)
            return LOGITS_PER_COSINE * (vectors @ query_vectors[0]), lengths + query_lengths
        output, mask = self._run([query] * len(documents), documents)
        return output.logits[:, -1], mask.sum(1)

    def _embed(self, texts: list[str]) -> tuple[Any, Any]:
        """Return the texts' unit vectors, and their lengths in tokens."""
        import torch

        output, mask = self._run(texts, max_length=MAX_EMBEDDED_TOKENS)
        states = output.last_hidden_state
        pooled = (states * mask[..., None]).sum(1) if self._pooling == _MEAN else states[:, 0]
        return torch.nn.functional.normalize(pooled, dim=1), mask.sum(1)

    def _run(self, *texts: list[str], max_length: int | None = None) -> tuple[Any, Any]:
        """Return the network's output for texts or pairs of them, and the attention mask."""
        batch = self._tokenizer(
            *texts, padding=True, truncation=True, max_length=max_length, return_tensors="pt"
        ).to(self.network.device)
        return self.network(**batch), batch["attention_mask"]


class LocalModel:
    """A transformers model that runs in this process. It ranks or chats, as its architecture allows."""

    concurrency = 32

    def __init__(self, name: str) -> None:
        if not all(importlib.util.find_spec(package) for package in ("torch", "transformers")):
            raise MissingExtraError("PyTorch with transformers", "local")
        self._name, self._max_batch = name, 0
        self._lock = threading.Lock()
        # The weights are frozen, so a pair's score and length never change.
        self._score_cache: dict[tuple[str, str], tuple[float, int]] = {}

    def configure(self, settings: ModelSettings, folder: Path) -> None:
        if (folder / self._name).is_dir():
            self._name = str(folder / self._name)
        if "concurrency" in settings.model_fields_set:
            self._max_batch = settings.concurrency

    def fingerprint(self) -> str:
        """Identify the weights and their precision. As the first call, it also refuses a model too big."""
        suffix = ""
        if self.only_chats:
            device = pick_device()
            require_memory(self._name, self._folder, device, device.memory().total)
            suffix = "" if device.precision == "float32" else f" {device.precision}"
        return fingerprint_of(self._folder) + suffix

    @functools.cached_property
    def only_chats(self) -> bool:
        kinds = self._config.get("architectures") or []
        return not (self._folder / POOLING).is_file() and any(kind.endswith(_CHAT_KINDS) for kind in kinds)

    @property
    def batch_size(self) -> int:
        return (self._max_batch or pick_device().max_batch) if self.only_chats else 1

    def rank(self, query: str, documents: Sequence[str]) -> Ranking:
        with self._lock, using_torch():
            if len(self._score_cache) > MAX_CACHED_SCORES:
                self._score_cache.clear()
            new = [text for text in dict.fromkeys(documents) if (query, text) not in self._score_cache]
            for start in range(0, len(new), RANKING_BATCH):
                batch = new[start : start + RANKING_BATCH]
                for text, scored in zip(batch, self._ranker.score(query, batch), strict=True):
                    self._score_cache[query, text] = scored
            known = [self._score_cache[query, document] for document in documents]
        return Ranking(tuple(score for score, _ in known), sum(tokens for _, tokens in known))

    def chat(self, question: ChatRequest, seconds: float) -> Reply:
        deadline = time.monotonic() + seconds
        with contextlib.nullcontext() if "_generator" in vars(self) else _LOADING, using_torch():
            generator = self._generator
        return generator.reply(question, deadline)

    def unload(self) -> None:
        """Let go of a chat model's weights. The next call loads them again."""
        if generator := vars(self).pop("_generator", None):
            generator.end_thread()

    @property
    def folder(self) -> Path:
        """Where the weights are, once they have been downloaded."""
        return self._folder

    @functools.cached_property
    def _folder(self) -> Path:
        if Path(self._name).is_dir():
            return Path(self._name)
        from huggingface_hub import try_to_load_from_cache

        found = []
        with contextlib.suppress(ValueError):  # `download` says what is wrong with the name
            found = [try_to_load_from_cache(self._name, f) for f in ("model.safetensors", "tokenizer.json")]
        return download(self._name, _NEEDED_FILES, cached=sum(isinstance(path, str) for path in found) == 2)

    @functools.cached_property
    def _ranker(self) -> Ranker:
        kind = "" if (self._folder / POOLING).is_file() else "ForSequenceClassification"
        self._prepare_to_load(kind, problem="is no cross-encoder or embedding model, so it cannot rank")
        with progress_bars(shown=False):
            return Ranker(self._folder, pick_device())

    @functools.cached_property
    def _generator(self) -> ReplyGenerator:
        self._prepare_to_load(*_CHAT_KINDS, problem="cannot chat")
        if (generator := _GENERATORS.get(folder := self._folder.resolve())) is None:
            device = pick_device()
            rows, has_vision = self._max_batch or device.max_batch, "vision_config" in self._config
            generator = ReplyGenerator(self._name, folder, device, rows, has_vision=has_vision)
            _GENERATORS[folder] = generator
        return generator

    @functools.cached_property
    def _config(self) -> dict[str, Any]:
        return read_model_config(self._folder / "config.json", f"local:{self._name}")

    def _prepare_to_load(self, *kinds: str, problem: str) -> None:
        """Refuse a model whose architecture is none of these kinds, and limit PyTorch's threads."""
        import torch

        if not all(name.endswith(kinds) for name in self._config.get("architectures") or []):
            raise InputError(f"local:{self._name} {problem}. Choose another model.")
        torch.set_num_threads(max(1, usable_cores() // 2))  # the environments need cores too
