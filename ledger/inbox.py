"""Holds corrections, a file each, until the ledger's one writer has published them."""

import contextlib
from pathlib import Path

from pydantic import ValidationError

from harvest_core.files import write_atomically
from ledger.records import Correction

INBOX = "corrections"
"""In the state folder."""


def post(state: Path, correction: Correction) -> Path:
    """Leave a correction for the writer, and return its file, which the writer deletes when it is done."""
    path = state / INBOX / f"{correction.id}.json"
    write_atomically(path, correction.model_dump_json().encode())
    return path


def waiting(state: Path) -> dict[Path, Correction]:
    """Read the corrections in the inbox, oldest first. A file that holds none is left alone."""
    found = {}
    for path in (state / INBOX).glob("[!.]*.json"):
        with contextlib.suppress(FileNotFoundError, ValidationError):
            found[path] = Correction.model_validate_json(path.read_bytes())
    return dict(sorted(found.items(), key=lambda entry: entry[1].recorded_at))
