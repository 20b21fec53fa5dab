"""A harness's deadline. It counts the harness's own time alone, so a slow service never scores against it."""

import contextlib
import time
from collections.abc import Iterator

from harvest.errors import ModelError
from harvest.rollout.gateway.client import GatewayClient

STALL_SECONDS = 2.0


class Deadline:
    def __init__(self, seconds: float, meter: GatewayClient) -> None:
        self._seconds, self._meter = seconds, meter
        self.restart()

    def restart(self) -> None:
        self._since = time.monotonic()
        self._paused = self._at_gateway = 0.0

    def seconds_left(self) -> float:
        left = self._seconds - (time.monotonic() - self._since - self._paused)
        if left + self._at_gateway <= 0:
            asked = time.monotonic()
            self._at_gateway = self._meter.read().waited_seconds
            if time.monotonic() - asked > STALL_SECONDS:
                raise ModelError("The gateway stood still, as it does when Harvest is suspended.")
        return left + self._at_gateway

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._paused += time.monotonic() - started
