"""A harness's deadline. It counts the harness's own time alone, so a slow service never scores against it."""

import contextlib
import time
from collections.abc import Iterator

from harvest.errors import ModelError
from harvest.rollout.gateway.client import GatewayClient

STALL_SECONDS = 2.0


class HarnessDeadline:
    """Counts down an episode's seconds, less those spent in the environment or waiting for a model."""

    def __init__(self, seconds: float, gateway: GatewayClient) -> None:
        self._seconds, self._gateway = seconds, gateway
        self.restart()

    def restart(self) -> None:
        self._since = time.monotonic()
        self._paused = self._at_gateway = 0.0

    def seconds_left(self) -> float:
        """Return the time left. The gateway is asked for its share only when none seems to be."""
        left = self._seconds - (time.monotonic() - self._since - self._paused)
        if left + self._at_gateway <= 0:
            asked = time.monotonic()
            self._at_gateway = self._gateway.read_usage().waited_seconds
            if time.monotonic() - asked > STALL_SECONDS:
                raise ModelError(
                    "The gateway was slow to answer, so the harness cannot be timed. Was Harvest paused?"
                )
        return left + self._at_gateway

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._paused += time.monotonic() - started
