"""The keys and values of all requests, in one tensor that stays in place for CUDA graphs.

Each request has a contiguous span. A span outlives its request until the room is needed, so that a later
prompt that begins alike copies that part.
"""

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

MIN_COMPUTED = 2
"""A prompt's last tokens are always computed. One would do, but compiled code treats that size apart."""
TokenIds = NDArray[np.int64]


@dataclass(eq=False)
class Span:
    start: int
    size: int
    tokens: TokenIds = field(default_factory=lambda: np.empty(0, np.int64))
    """Those whose keys and values it is known to hold."""
    released: int | None = None
    """Counts up with each release. None while a request uses it."""

    def overlaps(self, start: int, size: int) -> bool:
        return self.start < start + size and start < self.start + self.size


class KVCache:
    """Allocates spans of one tensor of keys and values, and reuses prefixes that it still holds."""

    def __init__(self, network: Any, max_bytes: int, max_tokens: int, max_spans: int) -> None:
        layers = network.get_decoder().layers
        attention = layers[0].self_attn
        self._shape = (len(layers), attention.k_proj.out_features // attention.head_dim, attention.head_dim)
        self._kind = {"dtype": network.dtype, "device": network.device}
        self.token_bytes: int = 2 * len(layers) * attention.k_proj.out_features * network.dtype.itemsize
        self._max_spans, self._clock = max_spans, itertools.count()
        self.resize(min(max_bytes // self.token_bytes, max_tokens))

    def resize(self, capacity: int) -> None:
        """Empty the cache. The place after the last is for the rows that only fill a graph's batch."""
        self._spans: list[Span] = []
        self.capacity, self.store = 0, torch.empty(0)
        layers, heads, width = self._shape
        self.store = torch.empty((layers, 2, capacity + 1, heads, width), **self._kind)
        self.capacity = capacity

    def allocate(self, tokens: TokenIds, size: int) -> Span | None:
        """Return a span that holds the longest cached prefix of the tokens, or None if there is no room."""
        if (start := self._find_room(size)) is None:
            return None
        span, wanted = Span(start, size), tokens[:-MIN_COMPUTED]
        matches = [(_common_prefix_length(other.tokens, wanted), other.start) for other in self._spans]
        length, source = max(matches, default=(0, start))
        self._spans = [other for other in self._spans if not other.overlaps(start, size)]
        if length and source != start:
            # Overlapping ranges need a copy in between, which is small for one layer.
            for part in self.store if abs(source - start) < length else [self.store]:
                known = part.narrow(-3, source, length)
                part.narrow(-3, start, length).copy_(known.clone() if abs(source - start) < length else known)
        span.tokens = tokens[:length]
        self._spans.append(span)
        return span

    def release(self, span: Span, tokens: TokenIds) -> None:
        span.tokens, span.size, span.released = tokens, len(tokens), next(self._clock)
        idle = [other for other in self._spans if other.released is not None]
        if len(idle) > self._max_spans:
            self._spans.remove(min(idle, key=lambda other: other.released or 0))

    def _find_room(self, size: int) -> int | None:
        """Find the start that overwrites nothing, or else only what was released longest ago."""
        costs = []
        for start in {0, *(span.start + span.size for span in self._spans)}:
            lost = [span.released for span in self._spans if span.overlaps(start, size)]
            if start + size <= self.capacity and None not in lost:
                costs.append((max((time or 0 for time in lost), default=-1), start))
        return min(costs)[1] if costs else None


def _common_prefix_length(first: TokenIds, second: TokenIds) -> int:
    length = min(len(first), len(second))
    different = np.flatnonzero(first[:length] != second[:length])
    return int(different[0]) if len(different) else length
