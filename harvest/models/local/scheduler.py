"""The tuned path: requests join and leave the batch at any token, and nothing known is computed again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from harvest.models.chat import ChatRequest
from harvest.models.local.batching import GenerationJob, GenerationPath, Sampler
from harvest.models.local.decoder import Decoder
from harvest.models.local.devices import is_out_of_memory
from harvest.models.local.images import ImageEncoder, TokenizedPrompt
from harvest.models.local.kv_cache import KVCache, Span
from harvest.models.local.shutdown import using_torch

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
    """The number of its tokens in the cache. `position` is that of the next one."""


@dataclass(eq=False)
class Scheduler(GenerationPath):
    """Runs generation jobs by continuous batching, over one cache of keys and values."""

    def __post_init__(self) -> None:
        tokenizer, network, max_rows = self.tokenizer, self.network, self.max_rows
        budget = min(MAX_CACHE_BYTES, self.device.memory().free // 2)
        for_frames = int(FRAMES_SHARE * budget) if tokenizer.has_vision else 0
        self._images = ImageEncoder(tokenizer, network, for_frames, FRAMES_PER_ROW * max_rows)
        with torch.inference_mode():
            self._cache = KVCache(network, budget - for_frames, MAX_CACHE_TOKENS, SPANS_PER_ROW * max_rows)
        self._decoder = Decoder(network, self._cache)
        self._rows: list[_ActiveSequence] = []

    def prepare(self, request: ChatRequest) -> tuple[TokenizedPrompt, Sequence[int]]:
        prompt = self._images.prepare(request)
        return prompt, prompt.tokens.tolist()

    def _serve_queue(self) -> None:
        while self._wait_for_work():
            with using_torch(), torch.inference_mode():
                # Prompts go first, so that each step serves as many rows as it can.
                if not self._admit_next_job() and self._rows:
                    self._run_or_fail_jobs([row.job for row in self._rows], self._decode_step)
                self._release_finished_rows()

    def _wait_for_work(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._rows or self._queue or self._ending, IDLE_SECONDS)
            self._has_thread = bool(self._rows or self._queue)
            return self._has_thread

    def _admit_next_job(self) -> bool:
        """Take the first request in the queue, unless it has to wait for room."""
        if not self._queue or len(self._rows) >= self.max_rows:
            return False
        job = self._queue[0]
        if not job.fail_if_overdue():
            self._run_or_fail_jobs([job], lambda: self._prefill(job))
        if taken := job.future.done() or any(row.job is job for row in self._rows):
            self._queue.pop(0)
        return taken

    def _prefill(self, job: GenerationJob) -> None:
        prompt = job.inputs.followed_by(job.generated)
        room = min(job.max_new_tokens - len(job.generated), max(RESERVED_TOKENS, len(job.generated)))
        size = len(prompt.tokens) + room
        if size > self._cache.capacity and not self._rows:
            self._grow_cache(size)
        if (span := self._cache.allocate(prompt.tokens, size)) is None:
            return
        cached_length = len(span.tokens)
        self._rows.append(row := _ActiveSequence(job, span, int(prompt.positions.max()) + 1, cached_length))
        sampler = Sampler([job], self.device.name, self.banned_tokens)
        inputs = self._images.embed(prompt, cached_length)
        logits = self._decoder.prefill(inputs, prompt.positions[:, cached_length:], span.start, cached_length)
        span.tokens, row.length = prompt.tokens, len(prompt.tokens)
        self.append_token(job, int(sampler(None, logits.float()).argmax()))

    def _grow_cache(self, size: int) -> None:
        """Make room for a request that is longer than the whole cache."""
        if (size - self._cache.capacity) * self._cache.token_bytes > self.device.memory().free:
            raise MemoryError
        self._decoder.forget_graphs()
        capacity = self._cache.capacity
        try:
            self._cache.resize(size)
        except RuntimeError:
            self._cache.resize(capacity)
            raise

    def _decode_step(self) -> None:
        # Built first, as its copies to the GPU would wait for the step.
        sampler = Sampler([row.job for row in self._rows], self.device.name, self.banned_tokens)
        states = [(row.job.generated[-1], row.position, row.span.start, row.length + 1) for row in self._rows]
        logits = self._decoder.step(states)
        for row, token in zip(self._rows, sampler(None, logits.float()).argmax(1).tolist(), strict=True):
            row.position, row.length = row.position + 1, row.length + 1
            if not row.job.fail_if_overdue():
                self.append_token(row.job, token)

    def _release_finished_rows(self) -> None:
        """Free the rows that have ended, and queue those that have filled their spans."""
        for row in [row for row in self._rows if row.job.future.done() or row.length >= row.span.size]:
            self._rows.remove(row)
            tokens = np.concatenate([row.job.inputs.tokens, np.array(row.job.generated, np.int64)])
            self._cache.release(row.span, tokens[: row.length])
            if not row.job.future.done():
                self._queue.insert(0, row.job)

    def _run_or_fail_jobs(self, jobs: Sequence[GenerationJob], work: Callable[[], None]) -> None:
        """Run `work`. If it fails, only these jobs do, and after a lack of memory their callers retry."""
        try:
            work()
        except Exception as error:
            if full := is_out_of_memory(error):
                self._images.clear()
            for job in jobs:
                job.fail(self._out_of_memory_error() if full else error)
