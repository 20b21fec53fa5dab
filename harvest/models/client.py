"""The one way to a model: every try is bounded, timed, held against the budget and recorded."""

import math
import random
import sys
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from typing import TypeVar

from harvest.budget import POLL_SECONDS, Budget
from harvest.config import ModelSettings, Price
from harvest.errors import BudgetError, HarvestError, ModelError, TransientError
from harvest.models import Model
from harvest.models.chat import Reply
from harvest.models.keys import redact_credentials
from harvest.models.prices import cost_of, max_cost
from harvest.records import to_valid_utf8
from ledger.calls import CallTags, ModelCall, Reservation, Tokens

T = TypeVar("T")

MAX_TRIES = 8
MAX_BILLED_TRIES = 3
FIRST_PAUSE_SECONDS = 1.0
MAX_PAUSE_SECONDS = 60.0
QUIET_PAUSE_SECONDS = 5.0


@dataclass(frozen=True)
class CallResult:
    reply: Reply
    dollars: float | None
    tries: int = 1


class MeteredClient:
    def __init__(
        self, spec: str, model: Model, settings: ModelSettings, price: Price | None, budget: Budget
    ) -> None:
        self.spec, self.model, self.settings, self.price, self.budget = spec, model, settings, price, budget
        # A person or an agent answers in their own time and order.
        self._patient = bool(getattr(model, "patient", False))
        # A model that batches its calls needs enough of them at once to fill a batch.
        wanted = None if "concurrency" in settings.model_fields_set else getattr(model, "concurrency", None)
        self._slots = threading.BoundedSemaphore(wanted or settings.concurrency)
        self._served: str | None = None
        self._looking_up = threading.Lock()

    def source(self) -> tuple[str | None, ...]:
        """What its replies come from: the SPEC, with the served model and effort where they add to it."""
        with self._looking_up:
            if self._served is None:
                self._served = self.model.fingerprint()
        plain = self.settings.effort is None and self._served in ("", *self.spec.split(":", 1))
        return (self.spec,) if plain else (self.spec, self._served, self.settings.effort)

    def call(self, purpose: CallTags, most: Tokens, send: Callable[[float], Reply]) -> CallResult:
        """`send` makes one try, and is told how many seconds it has."""
        if self._patient:
            return self._try(purpose, most, send, math.inf)
        with self._slots:
            deadline, billed, tries = time.monotonic() + self.settings.deadline_seconds, 0, 0
            while True:
                seconds = min(self.settings.timeout_seconds, deadline - time.monotonic())
                try:
                    return replace(self._try(purpose, most, send, seconds), tries=tries + 1)
                except TransientError as error:
                    pause = min(FIRST_PAUSE_SECONDS * 2**tries, MAX_PAUSE_SECONDS) * random.uniform(0.5, 1)
                    pause, billed, tries = max(pause, error.retry_after), billed + error.billed, tries + 1
                    late = time.monotonic() + pause >= deadline
                    if late or tries == MAX_TRIES or billed == MAX_BILLED_TRIES:
                        raise ModelError(f"{self.spec} gave no answer by try {tries}: {error}") from None
                    if pause > QUIET_PAUSE_SECONDS:
                        sys.stderr.write(
                            f"  {self.spec}: trying again in {pause:.0f} s. {str(error)[:160]!r}\n"
                        )
                self.budget.pause(pause)

    def run_with_timeout(self, seconds: float, work: Callable[[], T]) -> T:
        """On a thread of its own, since an SDK's time-out starts again with each byte that arrives."""
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        end = time.monotonic() + seconds
        while not wait([outcome], max(0, min(POLL_SECONDS, end - time.monotonic()))).done:
            self.budget.require_time()
            if time.monotonic() >= end:
                raise TransientError(f"It timed out after {seconds:.3g} s.", billed=True)
        try:
            return outcome.result()
        except HarvestError:
            raise
        except Exception as error:  # a provider may be anyone's code
            raise ModelError(
                redact_credentials(f"{self.spec} failed: {type(error).__name__}: {error}")
            ) from None

    def _try(
        self, purpose: CallTags, most: Tokens, send: Callable[[float], Reply], seconds: float
    ) -> CallResult:
        hold = Reservation(
            **purpose.model_dump(),
            id=uuid.uuid4().hex,
            campaign=self.budget.campaign,
            model=self.spec,
            dollars=max_cost(most, self.price),
        )
        self.budget.hold(hold)
        started = time.monotonic()

        def settle(**outcome: object) -> ModelCall:
            known = hold.model_dump(exclude={"recorded_at"}) | {"seconds": time.monotonic() - started}
            self.budget.settle(call := ModelCall.model_validate(known | outcome))
            return call

        try:
            reply = self.run_with_timeout(seconds, lambda: send(seconds))
        except HarvestError as error:
            billed = isinstance(error, BudgetError) or (isinstance(error, TransientError) and error.billed)
            settle(
                error=to_valid_utf8(str(error)), confirmed=not billed, dollars=hold.dollars if billed else 0
            )
            raise
        call = settle(
            tokens=reply.tokens or Tokens(),
            confirmed=reply.tokens is not None,
            dollars=hold.dollars if reply.tokens is None else cost_of(reply.tokens, self.price),
            ending=reply.ending,
            reply=to_valid_utf8(reply.text) if purpose.question else None,
        )
        return CallResult(reply, call.dollars)
