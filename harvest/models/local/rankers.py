"""Scores documents against a query, with a cross-encoder or a sentence-embedding model."""

import json
from pathlib import Path
from typing import Any

from harvest.errors import InputError
from harvest.models.local.devices import Device

POOLING = "1_Pooling/config.json"
LOGITS_PER_COSINE = 20.0
"""The scale at which sentence-transformers' ranking loss trains by default."""
MAX_EMBEDDED_TOKENS = 256
_MEAN, _CLS = ["pooling_mode_mean_tokens"], ["pooling_mode_cls_token"]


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
        self._network = kind.from_pretrained(folder).to(place).eval()  # same precision, so same fingerprint

    def score(self, query: str, documents: list[str]) -> list[tuple[float, int]]:
        """Return each document's logit, with the number of tokens in it and the query."""
        if self._pooling:
            # Apart, so that short documents are not padded to the length of a long query.
            query_vectors, query_lengths = self._embed([query])
            vectors, lengths = self._embed(documents)
            logits, lengths = LOGITS_PER_COSINE * (vectors @ query_vectors[0]), lengths + query_lengths
        else:
            output, mask = self._run([query] * len(documents), documents)
            logits, lengths = output.logits[:, -1], mask.sum(1)
        return list(zip(logits.tolist(), lengths.tolist(), strict=True))

    def _embed(self, texts: list[str]) -> tuple[Any, Any]:
        """Return the texts' unit vectors, and their lengths in tokens."""
        import torch

        output, mask = self._run(texts, max_length=MAX_EMBEDDED_TOKENS)
        states = output.last_hidden_state
        pooled = (states * mask[..., None]).sum(1) if self._pooling == _MEAN else states[:, 0]
        return torch.nn.functional.normalize(pooled, dim=1), mask.sum(1)

    def _run(self, *texts: list[str], max_length: int | None = None) -> tuple[Any, Any]:
        """Return the network's output for texts or pairs of them, and the attention mask."""
        import torch

        batch = self._tokenizer(
            *texts, padding=True, truncation=True, max_length=max_length, return_tensors="pt"
        ).to(self._network.device)
        with torch.inference_mode():
            return self._network(**batch), batch["attention_mask"]
