"""A linear head that picks among listed options from a frozen chat model's states, in one forward pass."""

import copy
import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harvest.models.chat import ChatRequest, Reply
from harvest.models.ranking import MAX_NAMED, read_ranking_request
from harvest.validation import validate_document
from harvest_core.files import read_json, require_format
from harvest_core.records import FrozenModel
from ledger.calls import Tokens

HEAD_FILE = "choice_head.json"
FORMAT = 1
MIN_PROBABILITY = 0.5
"""Of the head's best option. Below it, the model generates its reply."""


class HeadWeights(FrozenModel):
    """The contents of HEAD_FILE."""

    format: int = FORMAT
    layers: int
    """How many of the model's layers come before the head."""
    weights: tuple[float, ...]


class OptionEncoder:
    """Runs a model's first layers over a query and its options, and gives a vector for each option."""

    def __init__(self, network: Any, tokenizer: Any, layers: int) -> None:
        # A shallow copy, which shares the weights and leaves the network whole.
        self._layers = copy.copy(decoder := network.get_decoder())
        self._layers._modules = decoder._modules | {"layers": decoder.layers[:layers]}
        self._tokenizer, self._device = tokenizer, network.device

    def encode(self, query: str, options: Sequence[str]) -> tuple[Any, int]:
        """Return the mean state of each option's tokens, and the number of tokens read."""
        import torch

        text, spans = f"Request: {query}\n\nOptions:\n", []
        for option in options:
            line = f"- {' '.join(option.split())}\n"
            spans.append((len(text), len(text) + len(line)))
            text += line
        encoded = self._tokenizer(text, return_offsets_mapping=True, return_tensors="pt")
        with torch.inference_mode():
            output = self._layers(input_ids=encoded["input_ids"].to(self._device), use_cache=False)
        states, ends = output.last_hidden_state[0].float().cpu(), encoded["offset_mapping"][0, :, 1]
        return torch.stack([states[(start < ends) & (ends <= end)].mean(0) for start, end in spans]), len(
            ends
        )


class ChoiceHead:
    """Answers a chat model's ranking requests when it is sure enough, and leaves all else to generation."""

    def __init__(self, folder: Path, network: Any, tokenizer: Any) -> None:
        import torch

        document = read_json(path := folder / HEAD_FILE, "Train the head again, or remove the file.")
        require_format(document, path, FORMAT)
        head = validate_document(HeadWeights, document, str(path))
        self._encoder = OptionEncoder(network, tokenizer, head.layers)
        self._weights = torch.tensor(head.weights)

    def reply(self, request: ChatRequest) -> Reply | None:
        """Return the ranking in the words that the model would use, or None if the model must generate."""
        if (ranking := read_ranking_request(request)) is None:
            return None
        query, options = ranking
        states, length = self._encoder.encode(query, distinct := list(dict.fromkeys(options)))
        if not (logits := states @ self._weights).softmax(0).max() >= MIN_PROBABILITY:
            return None
        logit_of = dict(zip(distinct, logits.tolist(), strict=True))
        temperature, rng = request.decoding.temperature or 0, random.Random(request.decoding.seed)
        # With Gumbel noise added, the order is a sample at that temperature.
        scores = [logit_of[option] - temperature * math.log(rng.expovariate(1)) for option in options]
        best = sorted(range(len(options)), key=lambda index: -scores[index])[:MAX_NAMED]
        return Reply(", ".join(str(index + 1) for index in best), tokens=Tokens(input=length, output=1))
