"""Prompts for the tuned path. Each image is prepared and encoded once, however many requests show it."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from harvest.models.chat import ChatRequest, Image
from harvest.models.local.kv_cache import TokenIds
from harvest.models.local.tokenizing import PromptTokenizer


@dataclass(eq=False)
class EncodedImage:
    """An image's tokens and pixels and, once the vision tower has run, its features."""

    tokens: TokenIds
    """What the processor writes for the image: placeholders, and any markers around them."""
    grid: Any
    pixels: dict[str, Any]
    features: Any = None
    """Once encoded: its embeddings, then what Qwen3-VL adds to them after each of the first layers."""


@dataclass(frozen=True)
class TokenizedPrompt:
    tokens: TokenIds
    positions: Any
    """Axes by tokens. Qwen's vision models have three axes, and others one."""
    frames: Sequence[EncodedImage]

    def followed_by(self, generated: Sequence[int]) -> "TokenizedPrompt":
        added = (self.positions.max() + 1 + torch.arange(len(generated))).expand(len(self.positions), -1)
        tokens = np.concatenate([self.tokens, np.array(generated, np.int64)])
        return TokenizedPrompt(tokens, torch.cat([self.positions, added], 1), self.frames)


class ImageEncoder:
    """Builds prompts and their embeddings, and caches the latest images."""

    def __init__(self, tokenizer: PromptTokenizer, network: Any, max_bytes: int, max_frames: int) -> None:
        self._tokenizer, self._network, self._max_frames = tokenizer, network, max_frames
        self._placeholder = getattr(network.config, "image_token_id", None)
        vision = getattr(network.config, "vision_config", None)
        self._depth = 1 + len(getattr(vision, "deepstack_visual_indexes", ()))
        width = network.get_input_embeddings().embedding_dim
        self._max_tokens = max_bytes // (self._depth * width * network.dtype.itemsize)
        self._recent: OrderedDict[int, EncodedImage] = OrderedDict()
        self._lock = threading.Lock()

    def prepare(self, request: ChatRequest) -> TokenizedPrompt:
        """Build the prompt on the CPU, so callers' threads can do it while the network works."""
        text, images = self._tokenizer.tokenize_text(request)
        frames = [self._cached_image(image) for image in images]
        pieces = np.split(np.array(text, np.int64), [n for n, t in enumerate(text) if t == self._placeholder])
        parts = [pieces[0]]
        for frame, piece in zip(frames, pieces[1:], strict=True):
            parts += [frame.tokens, piece[1:]]
        tokens = np.concatenate(parts)
        return TokenizedPrompt(tokens, self._positions(tokens, frames), frames)

    def embed(self, prompt: TokenizedPrompt, start: int) -> Any:
        """Return the embeddings from token `start` on, stacked as in `EncodedImage.features`."""
        device, tokens = self._network.device, torch.from_numpy(prompt.tokens[start:])
        words = self._network.get_input_embeddings()(tokens.clamp_min(0).to(device))
        if not (places := (tokens < 0).nonzero()[:, 0].to(device)).numel():
            return words[None]
        features: list[Any] = []
        for frame in reversed(prompt.frames):
            if sum(known.shape[1] for known in features) < len(places):
                features.insert(0, self._encode(frame))
        inputs = words.new_zeros((self._depth, *words.shape))
        inputs[0] = words
        return inputs.index_copy_(1, places, torch.cat(features, 1)[:, -len(places) :])

    def clear(self) -> None:
        with self._lock:
            self._recent.clear()

    def _cached_image(self, image: Image) -> EncodedImage:
        # The key stands for the image's placeholders in a prompt's tokens. It is negative, and so no token.
        key = -1 - (int.from_bytes(hashlib.sha256(image.data).digest()[:8]) >> 1)
        with self._lock:
            frame = self._recent.get(key)
        if frame is None:
            inputs = self._tokenizer.prepare_image(image)
            tokens = inputs["input_ids"][0].numpy()
            pixels = {name: tensor for name, tensor in inputs.items() if name.startswith(("pixel", "image"))}
            pixels["pixel_values"] = pixels["pixel_values"].to(self._network.dtype)
            tokens = np.where(tokens == self._placeholder, key, tokens)
            frame = EncodedImage(tokens, inputs.get("image_grid_thw"), pixels)
        with self._lock:
            frame = self._recent.setdefault(key, frame)
            self._recent.move_to_end(key)
            while len(self._recent) > self._max_frames or (
                sum(len(kept.tokens) for kept in self._recent.values()) > self._max_tokens
            ):
                self._recent.popitem(last=False)
        return frame

    def _encode(self, frame: EncodedImage) -> Any:
        if frame.features is None:
            pixels = {name: tensor.to(self._network.device) for name, tensor in frame.pixels.items()}
            output = self._network.get_image_features(**pixels, return_dict=True)
            levels = [output.pooler_output, *(output.get("deepstack_features") or ())]
            frame.features, frame.pixels = torch.stack([torch.cat(list(level)) for level in levels]), {}
        return frame.features

    def _positions(self, tokens: TokenIds, frames: Sequence[EncodedImage]) -> Any:
        if not hasattr(self._network.model, "get_rope_index"):
            return torch.arange(len(tokens))[None]
        if not frames:
            return torch.arange(len(tokens)).expand(3, -1)
        row, grids = torch.from_numpy(tokens)[None], torch.cat([frame.grid for frame in frames])
        return self._network.model.get_rope_index(row, (row < 0).int(), image_grid_thw=grids)[0][:, 0]
