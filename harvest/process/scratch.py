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
    prefix: str
    pipe: int


_janitors: dict[str, _Janitor] = {}
_hiring = threading.Lock()


def temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix=_janitor().prefix)


def make_scratch() -> Path:
    """A temporary folder that the caller removes, with `remove_tree`."""
    return Path(tempfile.mkdtemp(prefix=_janitor().prefix))


def janitor_pipe() -> int:
    """A descriptor for a child that ends itself when we die. Our folders stay until it has."""
    return _janitor().pipe


@contextlib.contextmanager
def kill_group_on_exit(group: int) -> Iterator[None]:
    _tell(f"+{group}")
    try:
        yield
    finally:
        _tell(f"-{group}")


def require_disk_space(folder: Path | None = None) -> None:
    """On the folder's disk, or else on that of temporary files."""
    folder = (folder or Path(tempfile.gettempdir())).absolute()
    disk = os.statvfs(next(path for path in (folder, *folder.parents) if path.exists()))
    free = disk.f_bavail * disk.f_frsize
    if (disk.f_blocks and free < MIN_FREE_BYTES) or (disk.f_files and not disk.f_favail):
        raise DiskError(
            f"The disk that holds {folder} is full. Harvest needs {MIN_FREE_BYTES >> 20} MiB to go on. "
            "Make room, as `harvest clean` does in a campaign, then run again."
        )


def _tell(line: str) -> None:
    with contextlib.suppress(BrokenPipeError):  # without a janitor, only a kill leaves anything
        os.write(_janitor().pipe, f"{line}\n".encode())


def _janitor() -> _Janitor:
    with _hiring:
        if (folder := tempfile.gettempdir()) not in _janitors:
            prefix, (theirs, ours) = f"harvest-{secrets.token_hex(3)}", os.pipe()
            streams = [
                (os.POSIX_SPAWN_DUP2, theirs, 0),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ]
            command = [sys.executable, "-I", "-S", janitor.__file__, folder, prefix]
            os.posix_spawn(sys.executable, command, os.environ, file_actions=streams, setpgroup=0)
            os.close(theirs)
            _janitors[folder] = _Janitor(prefix, ours)
        return _janitors[folder]
