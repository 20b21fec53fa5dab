"""Gathers the requests of many threads into batches for one network."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from harvest.errors import TransientError
from harvest.models.chat import ChatRequest, Reply
from harvest.models.local.devices import Device, is_out_of_memory
from harvest.models.local.shutdown import using_torch
from harvest.progress import note
from harvest_core.threads import start_thread

WAITING_SHARE = 0.1
"""The share of the last batch's time that the next one waits for callers who are likely to come back."""
MAX_WAIT_SECONDS = 1.0
BATCHES_BEFORE_GROWING = 20


@dataclass(eq=False)
class GenerationJob:
    """A request and its reply so far. It can leave a batch at any token, and go on in another."""

    request: ChatRequest
    inputs: Any
    """What the path's `prepare` gave."""
    prompt_length: int
    max_new_tokens: int
    deadline: float
    allowed_tokens: Callable[[list[int]], list[int]] | None = None
    """Return the tokens that may follow those generated, if the reply has a fixed form."""
    generated: list[int] = field(default_factory=list)
    run_alone: bool = False
    future: Future[Reply] = field(default_factory=Future)


RunBatch = Callable[[list[GenerationJob], Callable[[], bool]], None]
"""Works on a batch, and resolves the future of each job that ends. It may ask whether others are waiting."""


class Batcher:
    """Runs queued jobs in batches on one thread. Its batch limit adapts to the memory that is free."""

    def __init__(self, device: Device, max_batch: int) -> None:
        self._device, self._max_batch, self.limit = device, max_batch, max_batch
        self._queue: list[GenerationJob] = []
        self._changed = threading.Condition()
        self._has_thread = False
        self._expected, self._wait_seconds, self._full_batches = 0, 0.0, 0

    def submit(self, job: GenerationJob, run: RunBatch) -> None:
        with self._changed:
            self._queue.append(job)
            self._changed.notify()
            if not self._has_thread:
                start_thread(self._serve_queue, run)
                self._has_thread = True

    def _serve_queue(self, run: RunBatch) -> None:
        while batch := self._next_batch():
            started = time.monotonic()
            if live := [job for job in batch if not fail_if_overdue(job)]:
                with using_torch():
                    self._run_batch(live, run)
            with self._changed:
                self._expected = len(batch) + len(self._queue)
                self._queue[:0] = [job for job in batch if not job.future.done()]
                self._wait_seconds = min(WAITING_SHARE * (time.monotonic() - started), MAX_WAIT_SECONDS)

    def _next_batch(self) -> list[GenerationJob]:
        with self._changed:
            if not self._queue:
                self._has_thread = False
                return []
            # Without this wait, the first caller to come back would always get a batch to itself.
            self._changed.wait_for(
                lambda: len(self._queue) >= min(self._expected, self.limit), self._wait_seconds
            )
            size = 1 if self._queue[0].run_alone else self.limit
            batch, self._queue = self._queue[:size], self._queue[size:]
            return batch

    def _run_batch(self, batch: list[GenerationJob], run: RunBatch) -> None:
        try:
            run(batch, lambda: bool(self._queue))
        except Exception as error:
            if not is_out_of_memory(error):
                self._retry_separately(batch, error)
                return
        else:
            self._regrow_batch_limit(len(batch))
            return
        self._halve_batch_limit(batch)  # out here, since the error's traceback held on to the tensors

    def _retry_separately(self, batch: list[GenerationJob], error: Exception) -> None:
        """Have each job of a failed batch run by itself, so that one bad request fails no other."""
        for job in batch:
            job.run_alone = True
        if len(batch) == 1 and not batch[0].future.done():
            batch[0].future.set_exception(error)

    def _halve_batch_limit(self, batch: list[GenerationJob]) -> None:
        try:
            self._device.free_memory()
        except RuntimeError as error:  # the device itself is in trouble
            self._retry_separately(batch, error)
        if len(batch) > 1:
            self.limit, self._full_batches = len(batch) // 2, 0
            note(f"  Out of memory on {self._device.name}. Batches now hold {self.limit}.")
        elif not batch[0].future.done():
            batch[0].future.set_exception(out_of_memory_error(self._device))

    def _regrow_batch_limit(self, size: int) -> None:
        """Raise the limit after many full batches, since a lack of memory may have been brief."""
        self._full_batches += size == self.limit
        if self._full_batches >= BATCHES_BEFORE_GROWING:
            self.limit, self._full_batches = min(self.limit + 1 + self.limit // 4, self._max_batch), 0


def out_of_memory_error(device: Device) -> TransientError:
    cause = f"One request does not fit in the {device.name} memory that is free."
    return TransientError(f"{cause} Free some, or use a smaller model.")


def fail_if_overdue(job: GenerationJob) -> bool:
    """Fail a job that is past its deadline, and return whether it was."""
    if late := time.monotonic() >= job.deadline:
        job.future.set_exception(TransientError("It timed out.", billed=True))
    return late
