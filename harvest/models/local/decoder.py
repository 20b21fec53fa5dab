"""Runs a Llama-style network's own layers over the shared cache, with no padding and no masks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from harvest.models.local.kv_cache import KVCache
from harvest.models.local.shutdown import stop_if_exiting
from harvest.progress import note

MAX_CHUNK_TOKENS = 8192
"""A longer prompt is read in parts, which bounds the memory for activations."""
MIN_GRAPH_TOKENS = 1024
_COMPILE_ERRORS: list[str] = []
Attend = Callable[[Any, Any, Any], Any]
RowState = tuple[int, int, int, int]
"""A row's newest token, its position, the start of its span, and its length with that token."""


class Decoder:
    """Computes next-token logits for sequences whose keys and values are in a KVCache."""

    def __init__(self, network: Any, cache: KVCache) -> None:
        self._network, self._text, self._cache = network, network.get_decoder(), cache
        self._axes = 3 if hasattr(network.model, "get_rope_index") else 1
        self._device = network.device
        # FlashAttention takes each row's length as a tensor, so that a graph can serve any lengths.
        self._flash = (
            self._device.type == "cuda"
            and network.dtype != torch.float32
            and torch.cuda.get_device_capability()[0] >= 8
            and torch.backends.cuda.is_flash_attention_available()
        )
        self._graphs: dict[tuple[int, int], tuple[Any, Any, Any]] = {}
        self._project_qkv, self._finish_layer = _project_qkv, _finish_layer
        if self._flash:
            # Fuse the small operations between matrix products. All layers share the compiled code.
            self._project_qkv = _compile_or_fall_back(_project_qkv)
            self._finish_layer = _compile_or_fall_back(_finish_layer)
            for block in getattr(getattr(network.model, "visual", None), "blocks", ()):
                block.forward = _compile_or_fall_back(block.forward)

    def prefill(self, inputs: Any, positions: Any, start: int, cached_length: int) -> Any:
        """Add a prompt's uncached tokens to the span at `start`, and return the next token's logits."""
        parts = -(-inputs.shape[1] // MAX_CHUNK_TOKENS)
        positions = positions.to(self._device)
        for chunk, where in zip(inputs.tensor_split(parts, 1), positions.tensor_split(parts, 1), strict=True):
            count = chunk.shape[1]
            places = torch.arange(start + cached_length, start + cached_length + count, device=self._device)
            cached_length += count
            if self._flash:
                bounds = torch.tensor([[0, count], [start, start + cached_length]]).int().to(self._device)
                attend: Attend = partial(_flash_attention, bounds[0], bounds[1], count, cached_length, None)
            else:
                attend = partial(_attention_by_row, [(start, cached_length)])
            hidden = self._run_layers(chunk, where, places, attend)
        return self._network.lm_head(self._text.norm(hidden[-1:]))

    def step(self, rows: Sequence[RowState]) -> Any:
        """Add one token to each row. Return the logits, which the next call may overwrite."""
        if not self._flash:
            attend = partial(_attention_by_row, [(start, length) for _, _, start, length in rows])
            return self._run_step(torch.tensor(rows, device=self._device), attend)
        size = max(2, _next_power_of_two(len(rows)))
        longest = max(MIN_GRAPH_TOKENS, _next_power_of_two(max(length for *_, length in rows)))
        given = torch.tensor([*rows, *[(0, 0, self._cache.capacity, 1)] * (size - len(rows))])
        if (size, longest) not in self._graphs:
            self._graphs[size, longest] = self._capture_graph(given.to(self._device), longest)
        graph, state, logits = self._graphs[size, longest]
        state.copy_(given)
        graph.replay()
        return logits[: len(rows)]

    def forget_graphs(self) -> None:
        self._graphs.clear()

    def _run_step(self, state: Any, attend: Attend) -> Any:
        tokens, positions, starts, lengths = state.T
        inputs = self._network.get_input_embeddings()(tokens)[None]
        hidden = self._run_layers(inputs, positions.expand(self._axes, -1), starts + lengths - 1, attend)
        return self._network.lm_head(self._text.norm(hidden))

    def _run_layers(self, inputs: Any, positions: Any, places: Any, attend: Attend) -> Any:
        hidden = inputs[0].clone()  # a view would be compiled for separately
        rotation = self._text.rotary_emb(hidden, positions[:, None] if self._axes > 1 else positions)
        cos, sin = (part[0, :, None].clone(memory_format=torch.contiguous_format) for part in rotation)
        for number, layer in enumerate(self._text.layers):
            stop_if_exiting()
            keys, values = self._cache.store[number]
            query, key, value = self._project_qkv(layer, hidden, cos, sin)
            keys.index_copy_(0, places, key)
            values.index_copy_(0, places, value)
            hidden = self._finish_layer(layer, hidden, attend(query, keys, values))
            if number + 1 < len(inputs):
                hidden += inputs[number + 1]
        return hidden

    def _capture_graph(self, state: Any, longest: int) -> tuple[Any, Any, Any]:
        """Record a step as a CUDA graph. The warm-up run is harmless, as it writes the same keys again."""

        def step() -> Any:
            rows = torch.arange(len(state) + 1, dtype=torch.int32, device=self._device)
            starts = torch.nn.functional.pad(state[:, 2].int(), (0, 1))
            lengths = state[:, 3].int()
            return self._run_step(state, partial(_flash_attention, rows, starts, 1, longest, lengths))

        step()
        graph = torch.cuda.CUDAGraph()
        pool = next((other.pool() for other, _, _ in self._graphs.values()), None)
        # Other threads may use the GPU meanwhile, for other models.
        with torch.cuda.graph(graph, pool=pool, capture_error_mode="thread_local"):
            logits = step()
        return graph, state, logits


def _project_qkv(layer: Any, hidden: Any, cos: Any, sin: Any) -> tuple[Any, Any, Any]:
    attention, hidden = layer.self_attn, layer.input_layernorm(hidden)
    projections = (attention.q_proj, attention.k_proj, attention.v_proj)
    query, key, value = (linear(hidden).unflatten(1, (-1, attention.head_dim)) for linear in projections)
    if hasattr(attention, "q_norm"):
        query, key = attention.q_norm(query), attention.k_norm(key)
    return _apply_rope(query, cos, sin), _apply_rope(key, cos, sin), value


def _apply_rope(heads: Any, cos: Any, sin: Any) -> Any:
    first, second = heads.chunk(2, -1)
    return heads * cos + torch.cat([-second, first], -1) * sin


def _finish_layer(layer: Any, hidden: Any, attended: Any) -> Any:
    hidden = hidden + layer.self_attn.o_proj(attended.flatten(1))
    return hidden + layer.mlp(layer.post_attention_layernorm(hidden))


def _attention_by_row(spans: Sequence[tuple[int, int]], query: Any, keys: Any, values: Any) -> Any:
    """Attend row by row. Each row's queries are the last tokens of its span."""
    count, rows = len(query) // len(spans), []
    for asked, (start, length) in zip(query.split(count), spans, strict=True):
        causal, mask = count == length, None
        if 1 < count < length:
            mask = torch.ones((count, length), dtype=torch.bool, device=query.device).tril(length - count)
        parts = (asked, keys[start : start + length], values[start : start + length])
        attended = torch.nn.functional.scaled_dot_product_attention(
            *(part.transpose(0, 1)[None] for part in parts), mask, is_causal=causal, enable_gqa=True
        )
        rows.append(attended[0].transpose(0, 1))
    return torch.cat(rows)


def _flash_attention(
    rows: Any, starts: Any, max_queries: int, max_keys: int, lengths: Any, query: Any, keys: Any, values: Any
) -> Any:
    """Attend for all rows at once. `varlen_attn` wraps this operator, but older ones take no lengths."""
    operator, causal = torch.ops.aten._flash_attention_forward, max_queries > 1
    options = (max_queries, max_keys, 0.0, causal, False)
    return operator(query, keys, values, rows, starts, *options, seqused_k=lengths)[0]


def _compile_or_fall_back(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile for any number of tokens. Where that fails, as without a C compiler, it runs as it is."""
    fused = torch.compile(function)

    def run(*arguments: Any, **named: Any) -> Any:
        if not _COMPILE_ERRORS:
            for argument in (*arguments, *named.get("position_embeddings", ())):
                if isinstance(argument, torch.Tensor):
                    torch._dynamo.maybe_mark_dynamic(argument, 0)
            try:
                return fused(*arguments, **named)
            except torch._dynamo.exc.TorchDynamoException as error:
                _COMPILE_ERRORS.append(cause := " ".join(str(error).split())[:200])
                note(f"  torch.compile failed, so local models run more slowly: {cause}")
        return function(*arguments, **named)

    return run


def _next_power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()
