"""The tuned path: requests join and leave the batch at any token, and nothing known is computed again."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from harvest.models.chat import ChatRequest
from harvest.models.local.batching import GenerationJob, expire, out_of_memory
from harvest.models.local.decoder import Decoder, Step
from harvest.models.local.devices import Device, is_out_of_memory
from harvest.models.local.images import ImageEncoder, Prompt
from harvest.models.local.kv_cache import KVCache, Span
from harvest.models.local.sampling import Sampler
from harvest.models.local.shutdown import using_torch
from harvest.models.local.tokenizing import PromptTokenizer

MAX_CACHE_BYTES = 20 * 2**30
"""For keys, values and frames together. They also take at most half of the memory that is free."""
FRAMES_SHARE = 0.25
MAX_CACHE_TOKENS = 131_072
FRAMES_PER_ROW, SPANS_PER_ROW = 5, 2
RESERVED_TOKENS = 256
"""Room for a reply at first, as most are far shorter than their limit. One that needs more joins again."""
IDLE_SECONDS = 120.0
"""How long the thread waits for more work. cuDNN plans again on each new thread."""


@dataclass(eq=False)
class _ActiveSequence:
    job: GenerationJob
    span: Span
    position: int
    length: int
    """Of the tokens in the cache. `position` is that of the next one."""

    def step(self) -> Step:
        return self.job.made[-1], self.position, self.span.start, self.length + 1


class Scheduler:
    def __init__(
        self,
        reader: PromptTokenizer,
        network: Any,
        device: Device,
        max_rows: int,
        forbidden: Sequence[int],
        extend: Callable[[GenerationJob, int], None],
    ) -> None:
        self._device, self._max_rows, self._forbidden, self._extend = device, max_rows, forbidden, extend
        budget = min(MAX_CACHE_BYTES, device.memory().free // 2)
        for_frames = int(FRAMES_SHARE * budget) if reader.sees else 0
        self._frames = ImageEncoder(reader, network, for_frames, FRAMES_PER_ROW * max_rows)
        with torch.inference_mode():
            self._cache = KVCache(network, budget - for_frames, MAX_CACHE_TOKENS, SPANS_PER_ROW * max_rows)
        self._decoder = Decoder(network, self._cache)
        self._queue: deque[GenerationJob] = deque()
        self._rows: list[_ActiveSequence] = []
        self._changed = threading.Condition()
        self._working = False

    def read(self, question: ChatRequest) -> tuple[Prompt, Sequence[int]]:
        prompt = self._frames.read(question)
        return prompt, prompt.tokens.tolist()

    def submit(self, job: GenerationJob) -> None:
        with self._changed:
            self._queue.append(job)
            self._changed.notify()
            if not self._working:
                threading.Thread(target=self._work, daemon=True).start()
                self._working = True

    def _work(self) -> None:
        while self._has_work():
            with using_torch(), torch.inference_mode():
                # Prompts go first, so that each step serves as many rows as it can.
                if not self._admit() and self._rows:
                    self._attempt([row.job for row in self._rows], self._step)
                self._retire()

    def _has_work(self) -> bool:
        with self._changed:
            self._working = bool(self._changed.wait_for(lambda: self._rows or self._queue, IDLE_SECONDS))
            return self._working

    def _admit(self) -> bool:
        """Takes the first request in the queue, unless it has to wait for room."""
        if not self._queue or len(self._rows) >= self._max_rows:
            return False
        job = self._queue[0]
        if not expire(job):
            self._attempt([job], lambda: self._prefill(job))
        if taken := job.outcome.done() or any(row.job is job for row in self._rows):
            self._queue.popleft()
        return taken

    def _prefill(self, job: GenerationJob) -> None:
        prompt = job.inputs.followed_by(job.made)
        size = len(prompt) + min(job.room - len(job.made), max(RESERVED_TOKENS, len(job.made)))
        if size > self._cache.capacity and not self._rows:
            self._grow(size)
        if (span := self._cache.claim(prompt.tokens, size)) is None:
            return
        known = len(span.tokens)
        self._rows.append(row := _ActiveSequence(job, span, int(prompt.positions.max()) + 1, known))
        sampler = Sampler([job], self._device.name, self._forbidden)
        inputs = self._frames.embed(prompt, known)
        logits = self._decoder.prefill(inputs, prompt.positions[:, known:], span.start, known)
        span.tokens, row.length = prompt.tokens, len(prompt)
        self._extend(job, int(sampler(None, logits.float()).argmax()))

    def _grow(self, size: int) -> None:
        """Makes room for a request that is longer than the whole cache."""
        if (size - self._cache.capacity) * self._cache.token_bytes > self._device.memory().free:
            raise MemoryError
        self._decoder.forget_graphs()
        capacity = self._cache.capacity
        try:
            self._cache.resize(size)
        except RuntimeError:
            self._cache.resize(capacity)
            raise

    def _step(self) -> None:
        # Built first, as its copies to the GPU would wait for the step.
        sampler = Sampler([row.job for row in self._rows], self._device.name, self._forbidden)
        logits = self._decoder.step([row.step() for row in self._rows])
        for row, token in zip(self._rows, sampler(None, logits.float()).argmax(1).tolist(), strict=True):
            row.position, row.length = row.position + 1, row.length + 1
            if not expire(row.job):
                self._extend(row.job, token)

    def _retire(self) -> None:
        """Frees the rows that have ended, and queues those that have filled their spans."""
        for row in [row for row in self._rows if row.job.outcome.done() or row.length >= row.span.size]:
            self._rows.remove(row)
            tokens = np.concatenate([row.job.inputs.tokens, np.array(row.job.made, np.int64)])
            self._cache.release(row.span, tokens[: row.length])
            if not row.job.outcome.done():
                self._queue.appendleft(row.job)

    def _attempt(self, jobs: Sequence[GenerationJob], work: Callable[[], None]) -> None:
        """A failure ends only these jobs. After a lack of memory their callers try again."""
        try:
            work()
        except Exception as error:
            if full := is_out_of_memory(error):
                self._frames.clear()
            for job in jobs:
                if not job.outcome.done():
                    job.outcome.set_exception(out_of_memory(self._device) if full else error)
