"""Gathers the requests of many threads into batches for one network, and loses none."""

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

WAITING_SHARE = 0.1
"""Of the last batch's time: so long may the next one wait for callers who are likely to come back."""
MAX_WAIT_SECONDS = 1.0
BATCHES_BEFORE_GROWING = 20


@dataclass(eq=False)
class GenerationJob:
    """A request and its reply so far. It can leave a batch at any token, and go on in another."""

    question: ChatRequest
    inputs: Any
    """In the form that its path reads."""
    length: int
    room: int
    deadline: float
    allowed: Callable[[list[int]], list[int]] | None = None
    """Gives the tokens that may follow those made, if the reply has a fixed form."""
    made: list[int] = field(default_factory=list)
    alone: bool = False
    outcome: Future[Reply] = field(default_factory=Future)


Run = Callable[[list[GenerationJob], Callable[[], bool]], None]
"""Works on a batch, and gives each job that ends its outcome. It may ask whether others are waiting."""


class Batcher:
    def __init__(self, device: Device, largest: int) -> None:
        self._device, self._largest, self.limit = device, largest, largest
        self._queue: list[GenerationJob] = []
        self._changed = threading.Condition()
        self._working = False
        self._expected, self._patience, self._full_batches = 0, 0.0, 0

    def submit(self, job: GenerationJob, run: Run) -> None:
        with self._changed:
            self._queue.append(job)
            self._changed.notify()
            if not self._working:
                threading.Thread(target=self._work, args=(run,), daemon=True).start()
                self._working = True

    def _work(self, run: Run) -> None:
        while batch := self._gather():
            started = time.monotonic()
            if live := [job for job in batch if not expire(job)]:
                with using_torch():
                    self._try(live, run)
            with self._changed:
                self._expected = len(batch) + len(self._queue)
                self._queue[:0] = [job for job in batch if not job.outcome.done()]
                self._patience = min(WAITING_SHARE * (time.monotonic() - started), MAX_WAIT_SECONDS)

    def _gather(self) -> list[GenerationJob]:
        with self._changed:
            if not self._queue:
                self._working = False
                return []
            # Without this wait, the first caller to come back would always get a batch to itself.
            self._changed.wait_for(
                lambda: len(self._queue) >= min(self._expected, self.limit), self._patience
            )
            size = 1 if self._queue[0].alone else self.limit
            batch, self._queue = self._queue[:size], self._queue[size:]
            return batch

    def _try(self, batch: list[GenerationJob], run: Run) -> None:
        try:
            run(batch, lambda: bool(self._queue))
        except Exception as error:
            if not is_out_of_memory(error):
                self._isolate(batch, error)
                return
        else:
            self._grow(len(batch))
            return
        self._shrink(batch)  # out here, since the error's traceback held on to the tensors

    def _isolate(self, batch: list[GenerationJob], error: Exception) -> None:
        """Each is tried by itself, so that one bad request fails no other."""
        for job in batch:
            job.alone = True
        if len(batch) == 1 and not batch[0].outcome.done():
            batch[0].outcome.set_exception(error)

    def _shrink(self, batch: list[GenerationJob]) -> None:
        try:
            self._device.free_memory()
        except RuntimeError as error:  # the device itself is in trouble
            self._isolate(batch, error)
        if len(batch) > 1:
            self.limit, self._full_batches = len(batch) // 2, 0
            note(f"  Out of memory on {self._device.name}. Batches now hold {self.limit}.")
        elif not batch[0].outcome.done():
            batch[0].outcome.set_exception(out_of_memory(self._device))

    def _grow(self, size: int) -> None:
        """Memory may have run out for a few long requests, or because of another program."""
        self._full_batches += size == self.limit
        if self._full_batches >= BATCHES_BEFORE_GROWING:
            self.limit, self._full_batches = min(self.limit + 1 + self.limit // 4, self._largest), 0


def out_of_memory(device: Device) -> TransientError:
    cause = f"One request does not fit in the {device.name} memory that is free."
    return TransientError(f"{cause} Free some, or use a smaller model.")


def expire(job: GenerationJob) -> bool:
    """Ends a job that nobody awaits any longer."""
    if late := time.monotonic() >= job.deadline:
        job.outcome.set_exception(TransientError("It timed out.", billed=True))
    return late
