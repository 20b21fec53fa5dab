"""Stores a split: the search and validation suites, and a hash of the test suite, which is kept apart."""

import hashlib
import json
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

from harvest_core.errors import InputError
from harvest_core.files import read_json, require_format, write_json
from splits.stratify import Split
from splits.suite import MAX_SUITE_BYTES, Suite, check_split_parts, parse_suite, read_suite, write_suite

FORMAT = 1

_SEARCH = "search.json"
_VALIDATION = "validation.json"
_SEAL = "seal.json"
_SEALED = "sealed/test.json"
_RESTORE = "Restore the file as `harvest split` wrote it, or split into a new folder."
_HEX_256 = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True)
class Seal:
    """All that is public about the test split: its size and a salted SHA-256 of its tasks."""

    count: int
    commitment: str


@dataclass(frozen=True)
class OpenSplit:
    """The parts of a split that a search may read."""

    search: Suite
    validation: Suite
    seal: Seal


@dataclass(frozen=True)
class _SealedTasks:
    """The sealed file's content. The salt stops anyone from confirming a guess against the hash."""

    salt: str
    test: Suite

    @property
    def seal(self) -> Seal:
        tasks = json.dumps(self.test.to_json(), separators=(",", ":"))
        return Seal(len(self.test), hashlib.sha256(f"{self.salt}:{tasks}".encode()).hexdigest())


def write_split(split: Split, folder: Path | str) -> Seal:
    """Write and seal a split. Writing the same one again keeps its seal; a different one is refused."""
    folder = Path(folder)
    open_parts = {folder / _SEARCH: split.search, folder / _VALIDATION: split.validation}
    for path, suite in open_parts.items():
        if path.exists() and read_suite(path) != suite:
            raise _different_split_error(path)
    resuming = (folder / _SEALED).exists()
    if not resuming and (folder / _SEAL).exists():
        raise InputError(
            f"{folder / _SEAL}: cannot be checked without {_SEALED}. Put that back, or choose another folder."
        )
    sealed = _read_sealed_tasks(folder) if resuming else _SealedTasks(secrets.token_hex(32), split.test)
    if sealed.test != split.test:
        raise _different_split_error(folder / _SEALED)
    if (folder / _SEAL).exists() and _read_seal_file(folder) != sealed.seal:
        raise _different_split_error(folder / _SEAL)

    # The salt goes first and the seal last, so that a second call can finish an interrupted write.
    if not resuming:
        write_json(folder / _SEALED, {"format": FORMAT, "salt": sealed.salt, "tasks": split.test.to_json()})
    for path, suite in open_parts.items():
        if not path.exists():
            write_suite(suite, path)
    seal = sealed.seal
    if not (folder / _SEAL).exists():
        write_json(folder / _SEAL, {"format": FORMAT, "count": seal.count, "commitment": seal.commitment})
    return seal


def read_split(folder: Path | str) -> OpenSplit:
    """Read the open parts of a split. The sealed file is not touched, and need not be there."""
    folder = Path(folder)
    split = OpenSplit(
        seal=_read_seal_file(folder),
        search=read_suite(folder / _SEARCH),
        validation=read_suite(folder / _VALIDATION),
    )
    _check_parts_in_folder(folder, search=split.search, validation=split.validation)
    return split


def open_seal(folder: Path | str) -> Suite:
    """Return the test tasks, provided that they are the ones committed to and none is in an open part."""
    folder = Path(folder)
    split = read_split(folder)
    sealed = _read_sealed_tasks(folder)
    if sealed.seal != split.seal:
        raise InputError(
            f"{folder / _SEALED}: does not match the commitment in {_SEAL}, so one of the two has changed. "
            f"{_RESTORE}"
        )
    _check_parts_in_folder(folder, search=split.search, validation=split.validation, test=sealed.test)
    return sealed.test


def _check_parts_in_folder(folder: Path, **parts: Suite) -> None:
    try:
        check_split_parts(**parts)
    except InputError as error:
        raise InputError(f"{folder}: {error}") from None


def _different_split_error(path: Path) -> InputError:
    return InputError(f"{path}: belongs to a different split. Choose another folder, or delete that split.")


def _read_seal_file(folder: Path) -> Seal:
    path = folder / _SEAL
    record = _read_versioned_json(path)
    count = record.get("count")
    if type(count) is not int or count < 1:
        raise InputError(f'{path}: "count" is not a positive whole number. {_RESTORE}')
    return Seal(count, _read_hex_field(record, "commitment", path))


def _read_sealed_tasks(folder: Path) -> _SealedTasks:
    path = folder / _SEALED
    record = _read_versioned_json(path)
    return _SealedTasks(_read_hex_field(record, "salt", path), parse_suite(record.get("tasks"), path))


def _read_versioned_json(path: Path) -> dict[str, object]:
    record = read_json(path, _RESTORE, MAX_SUITE_BYTES)
    if (
        not isinstance(record, dict)
        or type(version := record.get("format")) is not int
        or not 0 < version < 2**63
    ):
        raise InputError(f'{path}: has no valid "format" number. {_RESTORE}')
    require_format(record, path, FORMAT)
    return record


def _read_hex_field(record: dict[str, object], key: str, path: Path) -> str:
    value = record.get(key)
    if not isinstance(value, str) or not _HEX_256.fullmatch(value):
        raise InputError(f'{path}: "{key}" is not 64 hexadecimal digits. {_RESTORE}')
    return value
