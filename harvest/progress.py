"""Tells the user what is happening and how long it should take. Every message goes through here."""

import contextlib
import sys
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TextIO

from harvest.formatting import duration, printable

LOG_EVERY_SECONDS = 20.0
REDRAW_EVERY_SECONDS = 0.2
_active: ContextVar["Progress | None"] = ContextVar("progress", default=None)


def note(text: str) -> None:
    """Write one line for the user: to the running campaign's log, or else to stderr."""
    (_active.get() or Progress()).note(text)


class Progress:
    """Writes messages and a progress line to a stream, by default stderr. A terminal's line is redrawn."""

    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream or sys.stderr
        self._live = self._stream.isatty()
        self._label = self._unit = ""
        self._done = self._total = self._all_done = 0
        self._marked = self._shown = self._all_seconds = 0.0

    @contextlib.contextmanager
    def activate(self) -> Iterator[None]:
        """Make `note` write here until the block ends, also from threads that start within it."""
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    def fork(self) -> "Progress":
        """Return a writer to the same stream, for work whose pace says nothing of the rollouts'."""
        return Progress(self._stream)

    def note(self, text: str) -> None:
        """Write one line."""
        self._write(f"{printable(text)}\n")

    def begin(self, label: str, total: int, unit: str = "rollouts") -> None:
        self._label, self._done, self._total, self._unit = label, 0, total, unit
        self._marked = time.monotonic()
        if not self._shown and unit == "rollouts":  # the first may take minutes
            self._write(f"  {label}: 0/{total} {unit}" + ("" if self._live else "\n"))
        # Work that comes in many short parts must still be heard of.
        self._shown = self._shown or self._marked

    def advance(self) -> None:
        moment = time.monotonic()
        self._done += 1
        self._all_done += 1
        self._all_seconds += moment - self._marked
        self._marked = moment
        if self._done == self._total:
            self._write("")
        elif moment - self._shown >= (REDRAW_EVERY_SECONDS if self._live else LOG_EVERY_SECONDS):
            self._shown = moment
            left = self.time_for(self._total - self._done)
            line = f"  {self._label}: {self._done}/{self._total} {self._unit}, about {left} left"
            self._write(line if self._live else f"{line}\n")

    def time_for(self, rollouts: int) -> str | None:
        """How long so many rollouts take at the pace so far; None before the first."""
        return duration(rollouts * self._all_seconds / self._all_done) if self._all_done else None

    def _write(self, text: str) -> None:
        self._stream.write(("\r\x1b[K" if self._live else "") + text)
        self._stream.flush()
