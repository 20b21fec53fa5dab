"""RpcProcess processes that see no secrets and leave nothing behind."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from harvest.process.scratch import kill_group_on_exit

TAIL_BYTES = 4000
_HARMLESS_VARIABLES = ("PATH", "LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH")


def bare_environment(home: Path) -> dict[str, str]:
    """Variables for code under test: none of the user's keys, and a home of its own."""
    kept = {name: os.environ[name] for name in _HARMLESS_VARIABLES if name in os.environ}
    return kept | {"HOME": str(home), "TMPDIR": str(home), "PYTHONDONTWRITEBYTECODE": "1", "no_proxy": "*"}


class OutputTail:
    """Drains a stream and keeps only its end, so that a flood of output costs no memory."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._kept = b""
        self._thread = threading.Thread(target=self._drain, args=(stream,), daemon=True)
        self._thread.start()

    def text(self) -> str:
        self._thread.join(0.5)
        return self._kept.decode(errors="replace").strip()

    def _drain(self, stream: IO[bytes]) -> None:
        with stream:
            while chunk := os.read(stream.fileno(), 65536):
                self._kept = (self._kept + chunk)[-TAIL_BYTES:]


def kill_process_group(process: subprocess.Popen[bytes], grace_seconds: float = 0) -> None:
    """End a process that was started in a session of its own, and all that it started."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(grace_seconds)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@dataclass(frozen=True)
class CommandResult:
    code: int | None
    """None if it ran out of time."""
    output: str


def run_with_timeout(
    command: Sequence[str], folder: Path, variables: Mapping[str, str], seconds: float
) -> CommandResult:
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
