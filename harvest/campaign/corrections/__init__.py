"""`correct`: checks and records a person's correction. The command, Python and the viewer all call it."""

import getpass
import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from harvest.campaign.corrections.subjects import Subjects
from harvest.campaign.status import open_ledger
from harvest.config import STATE_FOLDER
from harvest.errors import InputError
from harvest.formatting import counted
from harvest.models.prompting import clipped
from harvest_core.files import to_valid_utf8
from ledger import inbox
from ledger.corrections import describe_correction, read_corrections, tasks_named
from ledger.records import ACCOUNT, Correction, CorrectionKind, Explains, SealOpening, Stop
from ledger.writer import add_correction

MAX_TEXT_CHARS = 1500
MAX_NAME_CHARS = 120
WAIT_SECONDS = 15.0
_CONTROL_CHARS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufeff]")
FIELDS: dict[str, tuple[str, ...]] = {
    "amend": (*ACCOUNT, "counterfactual", "explains", "to_mode"),
    "rename": ("label",),
    "merge": ("to_mode",),
}
"""What each kind takes besides a subject and a text. It needs at least one of them."""
BUILTIN_ENGINEER = (
    "The built-in Engineer cannot read notes. Name a model or a coding agent as [roles] engineer, "
    "then `harvest run --new`, which keeps the notes and reuses the rollouts."
)


@dataclass(frozen=True)
class Receipt:
    """A recorded correction, and what to tell its author."""

    correction: Correction
    summary: str
    notices: tuple[str, ...]


def correct(
    folder: Path,
    kind: str,
    subject: str | int | None = None,
    *,
    text: str | None = None,
    author: str | None = None,
    source: str = "",
    **changes: str | None,
) -> Receipt:
    """Record a correction, also while a campaign runs. Making the same one twice records it once."""
    state, fields = folder / STATE_FOLDER, _clean_fields(kind, text, author, changes)
    with open_ledger(folder) as reader:
        subjects = Subjects(reader, folder)
        named = _plain("" if subject is None else subject) or None
        asked = Correction(
            id=secrets.token_hex(4), campaign=subjects.campaign, subject=named, source=source, **fields
        )
        correction = subjects.resolve(asked)
        # A reviewer's decision must hold whatever its words. The Engineer is not shown such a reason.
        if kind != "turn_down" and (held_out := tasks_named(correction, subjects.validation)):
            raise InputError(
                f"This names {held_out[0]}, a validation task, of which the roles may learn nothing. "
                "Say it without that task, or use a search task as the example."
            )
        standing = [*subjects.corrections.standing, *inbox.waiting(state).values()]
        notices = _notices(correction, subjects)
    if earlier := _already_made(correction, standing):
        return Receipt(earlier, describe_correction(earlier), ("This was already recorded.", *notices))
    if not add_correction(state, correction, WAIT_SECONDS):
        notices.append("It is saved, and will show once the command that holds the ledger takes it in.")
    elif kind in ("reject", "amend"):
        with open_ledger(folder) as reader:
            covered = sum(correction in found for found in read_corrections(reader).by_finding.values())
        if covered > 1:
            notices.insert(0, f"It also covers {counted(covered - 1, 'like finding')} on this task.")
    return Receipt(correction, describe_correction(correction), tuple(notices))


def _clean_fields(
    kind: str, text: str | None, author: str | None, changes: dict[str, str | None]
) -> dict[str, Any]:
    """Return the fields of the record as plain text. Raises InputError if they do not suit the kind."""
    if kind not in (kinds := get_args(CorrectionKind)):
        raise InputError(f"There is no correction {kind!r}. Give one of: {', '.join(kinds)}.")
    given = {name: plain for name, value in changes.items() if (plain := _plain(value or ""))}
    allowed = FIELDS.get(kind, ())
    if extra := sorted(given.keys() - allowed):
        raise InputError(f"{kind} takes no {extra[0]}. It takes: {', '.join(['text', *allowed])}.")
    if allowed and not given:
        raise InputError(f"This changes nothing. To {kind}, give at least one of: {', '.join(allowed)}.")
    if given.get("explains", "cause") not in get_args(Explains):
        raise InputError(f"explains cannot be {given['explains']!r}. Give cause, symptom or unknown.")
    given |= {"text": _plain(text or ""), "author": _plain(author or "") or _user_name()}
    if kind == "note" and not given["text"]:
        raise InputError("The note is empty. Give its words as the text.")
    if kind == "turn_down":
        given["text"] = clipped(given["text"], MAX_TEXT_CHARS - 50)
    for name in given.keys() & {"label", "author"}:
        given[name] = " ".join(given[name].split())
    for name, value in given.items():
        if len(value) > (most := MAX_NAME_CHARS if name in ("label", "author") else MAX_TEXT_CHARS):
            raise InputError(f"The {name} has {len(value):,} characters. Shorten it to {most:,}.")
    return given | {"kind": kind}


def _plain(value: object) -> str:
    return _CONTROL_CHARS.sub(" ", to_valid_utf8(str(value)).replace("\r\n", "\n")).strip()


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise InputError("This account has no name to record as the author. Give --author.") from None


def _already_made(correction: Correction, standing: list[Correction]) -> Correction | None:
    """Find the standing correction that makes this one needless."""
    alike = [each for each in standing if (each.kind, each.subject) == (correction.kind, correction.subject)]
    if correction.kind in ("reject", "mute", "broken", "merge", "undo"):
        return next(iter(alike), None)
    compared = {"text", *FIELDS.get(correction.kind, ())}
    # A later name or amendment replaces an earlier one, which may then be wanted back.
    in_force = alike[-1:] if correction.kind in FIELDS else alike
    wanted = correction.model_dump(include=compared)
    return next((each for each in in_force if each.model_dump(include=compared) == wanted), None)


def _notices(correction: Correction, subjects: Subjects) -> list[str]:
    """Say what the correction will not do, where its author might expect it to."""
    kind, reader, notices = correction.kind, subjects.reader, []
    roles = subjects.config.roles if subjects.config else None
    if kind == "note" and roles is None:
        notices.append("No Engineer works in this folder, so the note is only for those who read its report.")
    if kind == "note" and roles and roles.engineer.builtin:
        notices.append(BUILTIN_ENGINEER)
    if kind == "amend" and not correction.to_mode and roles and roles.clusterer.builtin:
        notices.append(
            "The built-in Clusterer goes by signals, not words, so the finding stays in its mode. "
            "To move it, amend its mode."
        )
    if kind == "broken":
        notices.append("Its runs are no longer evidence. They still count in every score, for all alike.")
    if reader.count(Stop, campaign=correction.campaign):
        notices.append("This search has stopped. The correction holds for the next: `harvest run --new`.")
    if reader.count(SealOpening):
        notices.append("The seal has been opened, so sealed results will say that this came afterwards.")
    return notices
