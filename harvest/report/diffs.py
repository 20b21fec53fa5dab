"""Parses a unified diff into files and lines for a page to colour."""

from dataclasses import dataclass
from typing import Literal

MAX_LINES = 500

LineKind = Literal["added", "removed", "hunk", "context"]
_KINDS: dict[str, LineKind] = {"+": "added", "-": "removed", "@": "hunk"}


@dataclass(frozen=True)
class DiffLine:
    """One line of a diff."""

    kind: LineKind
    text: str


@dataclass(frozen=True)
class FileDiff:
    """The lines of a diff that belong to one file."""

    path: str
    lines: tuple[DiffLine, ...]


@dataclass(frozen=True)
class Diff:
    """A patch's first lines by file, with counts over all of its lines."""

    files: tuple[FileDiff, ...]
    added: int
    removed: int
    left_out: int


def parse_diff(text: str) -> Diff:
    files: list[tuple[str, list[DiffLine]]] = []
    in_hunk = False
    for line in text.removesuffix("\n").split("\n"):
        if line.startswith("diff --git "):
            files.append((line.rpartition("b/" if line.endswith('"') else " b/")[2].removesuffix('"'), []))
            in_hunk = False
        # Only its place tells a "--- a/x" header from the removal of a line that starts with dashes.
        elif files and (in_hunk := in_hunk or line.startswith("@@")):
            files[-1][1].append(DiffLine(_KINDS.get(line[:1], "context"), line))
    kinds = [line.kind for _, lines in files for line in lines]
    shown, room = [], MAX_LINES
    for path, lines in files:
        if room > 0:
            shown.append(FileDiff(path, tuple(lines[:room])))
            room -= len(lines)
    return Diff(tuple(shown), kinds.count("added"), kinds.count("removed"), max(0, len(kinds) - MAX_LINES))
