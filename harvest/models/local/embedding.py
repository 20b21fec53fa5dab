"""Ranking with a sentence-embedding model: a document's score is its similarity to the query."""

import json
from collections.abc import Sequence
from pathlib import Path

from harvest.errors import InputError

POOLING = "1_Pooling/config.json"
LOGITS_PER_COSINE = 20.0
"""The scale at which sentence-transformers' ranking loss trains by default."""
MAX_TOKENS = 256
_KNOWN_POOLINGS = (["pooling_mode_mean_tokens"], ["pooling_mode_cls_token"])


class Embedder:
    """Scores documents by the cosine between their embeddings and the query's."""

    def __init__(self, folder: Path, device: str) -> None:
        import transformers

        stated = json.loads((folder / POOLING).read_bytes())
        pooling = [key for key, chosen in stated.items() if key.startswith("pooling_mode") and chosen]
        if pooling not in _KNOWN_POOLINGS:
            raise InputError(f"{folder / POOLING} asks for neither mean nor CLS pooling. Use another model.")
        self._averages = pooling == _KNOWN_POOLINGS[0]
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self._network = transformers.AutoModel.from_pretrained(folder).to(device).eval()

    def score(self, query: str, documents: Sequence[str]) -> list[tuple[float, int]]:
        """Return each document's logit, with the number of tokens in it and the query."""
        import torch

        # Apart, so that short documents are not padded to the length of a long query.
        vectors, lengths = [], []
        for texts in ([query], list(documents)):
            batch = self._tokenizer(
                texts, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
            ).to(self._network.device)
            with torch.inference_mode():
                states, mask = self._network(**batch).last_hidden_state, batch["attention_mask"]
                pooled = (states * mask[..., None]).sum(1) if self._averages else states[:, 0]
            vectors.append(torch.nn.functional.normalize(pooled, dim=1))
            lengths.append(mask.sum(1))
        logits = LOGITS_PER_COSINE * (vectors[1] @ vectors[0][0])
        return list(zip(logits.tolist(), (lengths[1] + lengths[0]).tolist(), strict=True))
