"""Writes a task's files into the desktop's home folder, and reads back what an episode left there."""

import base64
import io
import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harvest.envs.task_files import Fixture

Files = dict[str, bytes]
"""The content of each file, by its path in the home folder. A folder's path ends with a slash."""

MAX_FILES, MAX_BYTES, MAX_DEPTH = 20_000, 256 * 2**20, 40
FIXTURE_TIME = 1_735_732_800  # file managers show it, and every episode must start alike


def fixture_bytes(fixture: Fixture) -> bytes:
    if fixture.sheets is None:
        return base64.b64decode(fixture.base64) if fixture.base64 else (fixture.text or "").encode()
    import openpyxl  # type: ignore[import-untyped]

    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in fixture.sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([None if cell == "" else cell for cell in row])
    book.save(file)
    return file.getvalue()


def write_files(home: Path, files: Mapping[str, bytes]) -> None:
    """Write files into the home folder. Call it before the guest starts, as a guest could plant links."""
    for name, content in files.items():
        path = home / name
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            path.write_bytes(content)
    for path in home.rglob("*"):
        os.utime(path, (FIXTURE_TIME, FIXTURE_TIME))


def read_files(home: Path) -> Files:
    """Return the plain files and folders. No link is followed, even one that is made during the walk."""
    files: Files = {}
    bytes_left = MAX_BYTES
    for parent, folders, names, descriptor in os.fwalk(home):
        inside = Path(parent).relative_to(home).parts
        prefix = "".join(f"{part}/" for part in inside)
        if prefix:
            files[prefix] = b""
        # What people see comes first, so that caches cannot crowd it out.
        folders.sort(key=lambda name: (name.startswith("."), name))
        if len(inside) >= MAX_DEPTH or len(files) >= MAX_FILES:
            folders.clear()
        for name in sorted(names)[: max(0, MAX_FILES - len(files))]:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with suppress(OSError), os.fdopen(os.open(name, flags, dir_fd=descriptor), "rb") as file:
                status = os.fstat(file.fileno())
                if stat.S_ISREG(status.st_mode):
                    files[prefix + name] = file.read(status.st_size) if status.st_size <= bytes_left else b""
                    bytes_left -= len(files[prefix + name])
    return files
