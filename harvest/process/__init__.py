"""Runs child processes so that they see no secrets and leave nothing behind."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from harvest.process.scratch import kill_group_on_exit
from harvest_core.files import decode
from harvest_core.threads import start_thread

TAIL_BYTES = 4000
_HARMLESS_VARIABLES = ("PATH", "LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH")


def minimal_variables(home: Path) -> dict[str, str]:
    """Return the environment variables for code under test: none of the user's keys, and its own home."""
    kept = {name: os.environ[name] for name in _HARMLESS_VARIABLES if name in os.environ}
    return kept | {"HOME": str(home), "TMPDIR": str(home), "PYTHONDONTWRITEBYTECODE": "1", "no_proxy": "*"}


class OutputTail:
    """Drains a stream and keeps only its end, so that a flood of output costs no memory."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._kept = b""
        self._thread = start_thread(self._drain, stream)

    def text(self) -> str:
        self._thread.join(0.5)
        return decode(self._kept, "replace").strip()

    def _drain(self, stream: IO[bytes]) -> None:
        with stream:
            while chunk := os.read(stream.fileno(), 65536):
                self._kept = (self._kept + chunk)[-TAIL_BYTES:]


def kill_process_group(process: subprocess.Popen[bytes], grace_seconds: float = 0) -> None:
    """Wait `grace_seconds` for a process that leads a session, then kill it and all that it started."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(grace_seconds)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@dataclass(frozen=True)
class CommandResult:
    """A command's exit code, which is None if it ran out of time, and the end of its output."""

    code: int | None
    output: str


def run_with_timeout(
    command: Sequence[str], folder: Path, variables: Mapping[str, str], seconds: float
) -> CommandResult:
    """Run a command in `folder` for at most `seconds`, then kill whatever is left of it."""
    process = subprocess.Popen(
        command,
        cwd=folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert process.stdout is not None
    tail = OutputTail(process.stdout)
    with kill_group_on_exit(process.pid):
        try:
            code = process.wait(seconds)
        except subprocess.TimeoutExpired:
            code = None
        finally:
            kill_process_group(process)
    return CommandResult(code, tail.text())
