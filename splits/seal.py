"""Stores a split: the search and validation suites, and a hash of the test suite, which is kept apart."""

import hashlib
import json
import re
import secrets
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from harvest_core.errors import InputError
from harvest_core.files import read_json, require_format, write_json
from splits.stratify import Split
from splits.suite import MAX_SUITE_BYTES, Suite, check_split_parts, parse_suite, read_suite

FORMAT = 1

_SEARCH = "search.json"
_VALIDATION = "validation.json"
_SEAL = "seal.json"
_SEALED = "sealed/test.json"
_RESTORE = "Restore the file as `harvest split` wrote it, or split into a new folder."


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


def write_split(split: Split, folder: Path | str) -> Seal:
    """Write and seal a split. Writing the same one again keeps its seal; a different one is refused."""
    folder = Path(folder)
    open_parts = {folder / _SEARCH: split.search, folder / _VALIDATION: split.validation}
    for path, suite in open_parts.items():
        if path.exists() and read_suite(path) != suite:
            raise _different_split_error(path)
    sealed_file, seal_file = folder / _SEALED, folder / _SEAL
    if seal_file.exists() and not sealed_file.exists():
        raise InputError(
            f"{seal_file}: cannot be checked without {_SEALED}. Put that back, or choose another folder."
        )
    salt, test = _read_salt_and_tasks(sealed_file) if sealed_file.exists() else (secrets.token_hex(32), None)
    if test is not None and test != split.test:
        raise _different_split_error(sealed_file)
    seal = _compute_seal(salt, split.test)
    if seal_file.exists() and _read_seal(seal_file) != seal:
        raise _different_split_error(seal_file)

    # The salt goes first and the seal last, so that a second call can finish an interrupted write.
    documents = {
        sealed_file: {"format": FORMAT, "salt": salt, "tasks": split.test.to_json()},
        **{path: suite.to_json() for path, suite in open_parts.items()},
        seal_file: {"format": FORMAT, **asdict(seal)},
    }
    for path, document in documents.items():
        if not path.exists():
            write_json(path, document)
    return seal


def read_split(folder: Path | str) -> OpenSplit:
    """Read the open parts of a split. The sealed file is not touched, and need not be there."""
    seal = _read_seal(Path(folder, _SEAL))
    search, validation = read_suite(Path(folder, _SEARCH)), read_suite(Path(folder, _VALIDATION))
    check_split_parts(f"{Path(folder)}: ", search=search, validation=validation)
    return OpenSplit(search, validation, seal)


def open_seal(folder: Path | str) -> Suite:
    """Return the test tasks, provided that they are the ones committed to and none is in an open part."""
    split, path = read_split(folder), Path(folder, _SEALED)
    salt, test = _read_salt_and_tasks(path)
    if _compute_seal(salt, test) != split.seal:
        raise InputError(
            f"{path}: does not match the commitment in {_SEAL}, so one of the two has changed. {_RESTORE}"
        )
    check_split_parts(f"{Path(folder)}: ", search=split.search, validation=split.validation, test=test)
    return test


def _compute_seal(salt: str, test: Suite) -> Seal:
    """Hash the test tasks. The salt stops anyone from confirming a guess against the hash."""
    tasks = json.dumps(test.to_json(), separators=(",", ":"))
    return Seal(len(test), hashlib.sha256(f"{salt}:{tasks}".encode()).hexdigest())


def _different_split_error(path: Path) -> InputError:
    return InputError(f"{path}: belongs to a different split. Choose another folder, or delete that split.")


def _read_seal(path: Path) -> Seal:
    record = _read_versioned_json(path, hex_key="commitment")
    if type(count := record.get("count")) is not int or count < 1:
        raise InputError(f'{path}: "count" is not a positive whole number. {_RESTORE}')
    return Seal(count, record["commitment"])


def _read_salt_and_tasks(path: Path) -> tuple[str, Suite]:
    record = _read_versioned_json(path, hex_key="salt")
    return record["salt"], parse_suite(record.get("tasks"), path)


def _read_versioned_json(path: Path, hex_key: str) -> dict[str, Any]:
    """Return a file's object, which must have a known format and 256 bits in hexadecimal at `hex_key`."""
    record = read_json(path, _RESTORE, MAX_SUITE_BYTES)
    if not (isinstance(record, dict) and type(record.get("format")) is int and 0 < record["format"] < 2**63):
        raise InputError(f'{path}: has no valid "format" number. {_RESTORE}')
    require_format(record, path, FORMAT)
    if not isinstance(digits := record.get(hex_key), str) or not re.fullmatch(r"[0-9a-f]{64}", digits):
        raise InputError(f'{path}: "{hex_key}" is not 64 hexadecimal digits. {_RESTORE}')
    return record
