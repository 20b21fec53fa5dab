"""Parses a unified diff into files and lines for a page to colour."""

from dataclasses import dataclass

MAX_LINES = 500
_KINDS = {"+": "added", "-": "removed", "@": "hunk"}


@dataclass(frozen=True)
class Diff:
    """A patch's first lines, with counts over all of its lines."""

    files: list[tuple[str, list[tuple[str, str]]]]
    """Each file's path, with the kind and the text of its lines."""
    added: int
    removed: int
    left_out: int


def parse_diff(text: str) -> Diff:
    files: list[tuple[str, list[tuple[str, str]]]] = []
    in_hunk = False
    for line in text.removesuffix("\n").split("\n"):
        if line.startswith("diff --git "):
            files.append((line.rpartition("b/" if line.endswith('"') else " b/")[2].removesuffix('"'), []))
            in_hunk = False
        # Only its place tells a "--- a/x" header from the removal of a line that starts with dashes.
        elif files and (in_hunk := in_hunk or line.startswith("@@")):
            files[-1][1].append((_KINDS.get(line[:1], "context"), line))
    kinds = [kind for _, lines in files for kind, _ in lines]
    shown, room = [], MAX_LINES
    for path, lines in files:
        if room > 0:
            shown.append((path, lines[:room]))
            room -= len(lines)
    return Diff(shown, kinds.count("added"), kinds.count("removed"), max(0, len(kinds) - MAX_LINES))
