"""Tries a call to a service again after a transient failure, with growing pauses."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

import tenacity

from harvest.errors import TransientError
from harvest.progress import note

T = TypeVar("T")

MAX_BILLED_TRIES = 3
FIRST_PAUSE_SECONDS = 1.0
MAX_PAUSE_SECONDS = 60.0
QUIET_PAUSE_SECONDS = 5.0


def with_retries(
    call: Callable[[], T],
    service: str,
    max_tries: int = 3,
    max_seconds: float = MAX_PAUSE_SECONDS,
    sleep: Callable[[float], None] = time.sleep,
) -> T:
    """Return what `call` returns, calling it again after each TransientError.

    The last error is raised when the tries are used up, when too many of them may have been billed, or when
    the next one would begin after `max_seconds`. The user is told of a long pause.
    """
    errors: list[TransientError] = []

    def is_transient(error: BaseException) -> bool:
        if isinstance(error, TransientError):
            errors.append(error)
        return isinstance(error, TransientError)

    def pause_seconds(state: tenacity.RetryCallState) -> float:
        backoff = min(FIRST_PAUSE_SECONDS * 2.0 ** (state.attempt_number - 1), MAX_PAUSE_SECONDS)
        return max(backoff * random.uniform(0.5, 1), errors[-1].retry_after)

    def announce(state: tenacity.RetryCallState) -> None:
        if state.upcoming_sleep > QUIET_PAUSE_SECONDS:
            note(f"  {service}: trying again in {state.upcoming_sleep:.0f} s. {str(errors[-1])[:160]!r}")

    out_of_tries = tenacity.stop_after_attempt(max_tries) | tenacity.stop_before_delay(max_seconds)
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_transient),
        wait=pause_seconds,
        stop=lambda state: out_of_tries(state) or sum(each.billed for each in errors) >= MAX_BILLED_TRIES,
        before_sleep=announce,
        sleep=sleep,
        reraise=True,
    )(call)
