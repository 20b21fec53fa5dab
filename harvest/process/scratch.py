"""Temporary folders and process groups that are cleared away even if this process is killed."""

import contextlib
import os
import secrets
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from harvest.errors import DiskError
from harvest.process import janitor

MIN_FREE_BYTES = 16 * 2**20
_PREFIX = f"harvest-{secrets.token_hex(3)}"
_janitor_pipes: dict[str, int] = {}
_janitors_lock = threading.Lock()


def janitor_pipe() -> int:
    """Return the input of the current temporary directory's janitor, which is started on first use.

    Our temporary folders stay until every child that inherits this descriptor has ended.
    """
    with _janitors_lock:
        if (folder := tempfile.gettempdir()) not in _janitor_pipes:
            read_end, write_end = os.pipe()
            streams = [
                (os.POSIX_SPAWN_DUP2, read_end, 0),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ]
            command = [sys.executable, "-I", "-S", janitor.__file__, folder, _PREFIX]
            os.posix_spawn(sys.executable, command, os.environ, file_actions=streams, setpgroup=0)
            os.close(read_end)
            _janitor_pipes[folder] = write_end
        return _janitor_pipes[folder]


def temporary_folder() -> tempfile.TemporaryDirectory[str]:
    janitor_pipe()
    return tempfile.TemporaryDirectory(prefix=_PREFIX)


def make_scratch() -> Path:
    """Make a temporary folder, which the caller removes with `remove_tree`."""
    janitor_pipe()
    return Path(tempfile.mkdtemp(prefix=_PREFIX))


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
        os.write(janitor_pipe(), f"{line}\n".encode())
