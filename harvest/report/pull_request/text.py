"""Text from tasks and models, made inert for GitHub: no markup, link, mention, reference or formula."""

import re
from collections.abc import Collection
from itertools import groupby

from harvest.report.html import MIN_DISTINCTIVE_ID_CHARS

_PLAIN_WORD = re.compile(r"""[("']*[+-]?[^\W_]+(?:['\u2019,/-][^\W_]+|\.\d+)*%?[)"'.,;:?!]*""")
_REFERENCE = re.compile(r"gh-\d|www\.|\b[0-9a-f]{7,40}\b", re.IGNORECASE)
_LIST_MARKER = re.compile(r"\d+[.)]")
_ACTIVE_IN_COMMITS = re.compile(r"@(?=\w)|#(?=\d)|gh-(?=\d)|://|\[|skip-(?=checks)", re.IGNORECASE)


class Redactor:
    """Puts text on one line, strikes held-out task ids from it, and bounds it."""

    def __init__(self, held_out: Collection[str]) -> None:
        names = sorted(
            (name for name in held_out if len(name) >= MIN_DISTINCTIVE_ID_CHARS), key=len, reverse=True
        )
        choices = "|".join(map(re.escape, names)) or "(?!)"
        self._pattern = re.compile(rf"(?<![a-z0-9])(?:{choices})(?![a-z0-9])", re.IGNORECASE)

    def line(self, text: str, longest: int) -> str:
        printable = "".join(character if character.isprintable() else " " for character in text)
        line = " ".join(self._pattern.sub("(a held-out task)", printable).split())
        return line if len(line) <= longest else f"{line[: longest - 3]}..."


def as_markdown(line: str) -> str:
    """A backslash does not stop a mention, so any word that could mean something goes in a code span.

    The result is not for a table's cell, where a bar ends even a code span.
    """
    words = line.split()
    plain = [bool(_PLAIN_WORD.fullmatch(word)) and not _REFERENCE.search(word) for word in words]
    if words and _LIST_MARKER.fullmatch(words[0]):
        plain[0] = False
    parts = []
    for is_plain, run in groupby(zip(plain, words, strict=True), lambda pair: pair[0]):
        text = " ".join(word for _, word in run)
        parts.append(text if is_plain else _code(text))
    return " ".join(parts)


def as_commit_text(line: str) -> str:
    """In a commit or a title, GitHub acts on mentions, on "fixes #1" and on "[skip ci]"."""
    return _ACTIVE_IN_COMMITS.sub(r"\g<0> ", line)


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
