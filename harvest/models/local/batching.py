"""What both generation paths share: jobs, their queue, and sampling with each job's own settings."""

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

    def fail(self, error: Exception) -> None:
        if not self.future.done():
            self.future.set_exception(error)

    def fail_if_overdue(self) -> bool:
        """Fail the job if it is past its deadline, and return whether it was."""
        if late := time.monotonic() >= self.deadline:
            self.fail(TransientError("It timed out.", billed=True))
        return late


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
    _thread: threading.Thread | None = None
    _ending: bool = False

    @property
    def context_length(self) -> int | None:
        return getattr(self.network.config.get_text_config(), "max_position_embeddings", None)

    def submit(self, job: GenerationJob) -> None:
        with self._changed:
            self._queue.append(job)
            self._changed.notify()
            if not self._has_thread:
                self._thread, self._has_thread, self._ending = start_thread(self._serve_queue), True, False

    def end_thread(self) -> None:
        """Wait until the queue is empty and its thread, which holds on to the weights, has ended."""
        with self._changed:
            self._ending = True
            self._changed.notify()
        if self._thread:
            self._thread.join()

    @abc.abstractmethod
    def prepare(self, request: ChatRequest) -> tuple[Any, Sequence[int]]:
        """Return a job's inputs, and the prompt's tokens."""

    @abc.abstractmethod
    def _serve_queue(self) -> None:
        """Resolve the queued jobs' futures. Clear `_has_thread`, under the lock, before returning."""

    def _out_of_memory_error(self) -> TransientError:
        cause = f"One request does not fit in the {self.device.name} memory that is free."
        return TransientError(f"{cause} Free some, or use a smaller model.")


class Sampler:
    """A logits processor after which the top score is a sample. A row's noise depends on that row alone."""

    def __init__(self, jobs: Sequence[GenerationJob], device: str, banned_tokens: Sequence[int]) -> None:
        import torch

        self._jobs, self._banned_tokens = jobs, torch.tensor(banned_tokens, dtype=torch.long, device=device)
        self._rng = torch.Generator(device)
        decodings = [job.request.decoding for job in jobs]
        self._temperatures = torch.tensor([[d.temperature or 1.0] for d in decodings], device=device)
        # Above 1, as a sum of probabilities may be rounded past it.
        top_ps = [d.top_p if d.temperature and d.top_p and d.top_p < 1 else 2.0 for d in decodings]
        self._top_ps = torch.tensor(top_ps, device=device)[:, None] if min(top_ps) < 1 else None

    def __call__(self, _: Any, scores: Any) -> Any:
        import torch

        scores = scores.index_fill(1, self._banned_tokens, -torch.inf) / self._temperatures
        for row, job in enumerate(self._jobs):
            if job.allowed_tokens and not job.future.done():
                kept = scores[row, allowed_tokens := job.allowed_tokens(job.generated)]
                scores[row] = -torch.inf
                scores[row, allowed_tokens] = kept
        if self._top_ps is not None:
            ranked, order = scores.softmax(1).sort(dim=1, descending=True, stable=True)
            beyond = ranked.cumsum(1) - ranked >= self._top_ps
            scores = scores.masked_fill(beyond.scatter(1, order, beyond), -torch.inf)
        noise = torch.ones_like(scores)
        for row, job in enumerate(self._jobs):
            if job.request.decoding.temperature and not job.future.done():
                # Seeded for each token, so that a reply can go on in another batch.
                self._rng.manual_seed(hash((job.request.decoding.seed or 0, len(job.generated))) % 2**63)
                noise[row].exponential_(generator=self._rng)
        return scores - noise.clamp_min(1e-30).log()
