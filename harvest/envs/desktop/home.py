"""Puts fixtures into a guest's home, and reads back what an episode left there."""

import base64
import contextlib
import io
import os
import stat
from collections.abc import Mapping
from pathlib import Path

from harvest.envs.fixtures import Fixture

Files = dict[str, bytes]
"""By path in the home. A folder's path ends with a slash."""

MAX_FILES, MAX_BYTES, MAX_DEPTH = 20_000, 256 * 2**20, 40
FIXTURE_TIME = 1_735_732_800  # file managers show it, and every episode must start alike


def content_of(fixture: Fixture) -> bytes:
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
    """Only before a guest starts, as it could plant links."""
    for name, content in files.items():
        path = home / name
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            path.write_bytes(content)
    for path in home.rglob("*"):
        os.utime(path, (FIXTURE_TIME, FIXTURE_TIME))


def read_files(home: Path) -> Files:
    """Plain files and folders only. No link is followed, even one that is made during the walk."""
    files: Files = {}
    room = MAX_BYTES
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
            with (
                contextlib.suppress(OSError),
                os.fdopen(os.open(name, flags, dir_fd=descriptor), "rb") as file,
            ):
                facts = os.fstat(file.fileno())
                if stat.S_ISREG(facts.st_mode):
                    files[prefix + name] = file.read(facts.st_size) if facts.st_size <= room else b""
                    room -= len(files[prefix + name])
    return files
