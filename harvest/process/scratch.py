"""Temporary folders and process groups that are cleared away even if this process is killed."""

import contextlib
import os
import secrets
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harvest.errors import DiskError
from harvest.process import janitor

MIN_FREE_BYTES = 16 * 2**20


@dataclass(frozen=True)
class _Janitor:
    """A running janitor.py: the prefix of the folders that it will remove, and its input."""

    prefix: str
    pipe: int


_janitors: dict[str, _Janitor] = {}
_janitors_lock = threading.Lock()


def temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix=_running_janitor().prefix)


def make_scratch() -> Path:
    """Make a temporary folder, which the caller removes with `remove_tree`."""
    return Path(tempfile.mkdtemp(prefix=_running_janitor().prefix))


def janitor_pipe() -> int:
    """Return a descriptor for a child to inherit. Our temporary folders stay until that child has ended."""
    return _running_janitor().pipe


@contextlib.contextmanager
def kill_group_on_exit(group: int) -> Iterator[None]:
    """Have the janitor kill a process group if this process dies within the block."""
    _send_to_janitor(f"+{group}")
    try:
        yield
    finally:
        _send_to_janitor(f"-{group}")


def require_disk_space(folder: Path | None = None) -> None:
    """Raise DiskError if the folder's disk is nearly full. The default is that of temporary files."""
    folder = (folder or Path(tempfile.gettempdir())).absolute()
    disk = os.statvfs(next(path for path in (folder, *folder.parents) if path.exists()))
    free = disk.f_bavail * disk.f_frsize
    if (disk.f_blocks and free < MIN_FREE_BYTES) or (disk.f_files and not disk.f_favail):
        raise DiskError(
            f"The disk that holds {folder} is full. Harvest needs {MIN_FREE_BYTES >> 20} MiB to go on. "
            "Make room, as `harvest clean` does in a campaign, then run again."
        )


def _send_to_janitor(line: str) -> None:
    with contextlib.suppress(BrokenPipeError):  # without a janitor, only a kill leaves anything
        os.write(_running_janitor().pipe, f"{line}\n".encode())


def _running_janitor() -> _Janitor:
    """Return the janitor of the current temporary directory, and start it on first use."""
    with _janitors_lock:
        if (folder := tempfile.gettempdir()) not in _janitors:
            prefix, (read_end, write_end) = f"harvest-{secrets.token_hex(3)}", os.pipe()
            streams = [
                (os.POSIX_SPAWN_DUP2, read_end, 0),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ]
            command = [sys.executable, "-I", "-S", janitor.__file__, folder, prefix]
            os.posix_spawn(sys.executable, command, os.environ, file_actions=streams, setpgroup=0)
            os.close(read_end)
            _janitors[folder] = _Janitor(prefix, write_end)
        return _janitors[folder]
