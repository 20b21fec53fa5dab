"""The queue in which the requests of many threads wait for one network."""

import abc
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from harvest.errors import TransientError
from harvest.models.chat import ChatRequest, Reply
from harvest.models.local.devices import Device
from harvest.models.local.tokenizing import PromptTokenizer
from harvest_core.threads import start_thread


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
    """Gives the tokens that may follow those generated, if the reply has a fixed form."""
    generated: list[int] = field(default_factory=list)
    run_alone: bool = False
    future: Future[Reply] = field(default_factory=Future)


@dataclass(eq=False)
class GenerationPath(abc.ABC):
    """Runs queued jobs on one thread. Its subclasses are the tuned Scheduler and the plain PaddedBatches."""

    tokenizer: PromptTokenizer
    network: Any
    device: Device
    max_rows: int
    banned_tokens: Sequence[int]
    append_token: Callable[[GenerationJob, int], None]
    _queue: list[GenerationJob] = field(default_factory=list)
    _changed: threading.Condition = field(default_factory=threading.Condition)
    _has_thread: bool = False

    def submit(self, job: GenerationJob) -> None:
        with self._changed:
            self._queue.append(job)
            self._changed.notify()
            if not self._has_thread:
                start_thread(self._serve_queue)
                self._has_thread = True

    @abc.abstractmethod
    def prepare(self, request: ChatRequest) -> tuple[Any, Sequence[int]]:
        """Return a job's inputs, and the prompt's tokens."""

    @abc.abstractmethod
    def _serve_queue(self) -> None:
        """Resolve the queued jobs' futures. Clear `_has_thread`, under the lock, before returning."""


def out_of_memory_error(device: Device) -> TransientError:
    cause = f"One request does not fit in the {device.name} memory that is free."
    return TransientError(f"{cause} Free some, or use a smaller model.")


def fail_if_overdue(job: GenerationJob) -> bool:
    """Fail a job that is past its deadline, and return whether it was."""
    if late := time.monotonic() >= job.deadline:
        job.future.set_exception(TransientError("It timed out.", billed=True))
    return late
