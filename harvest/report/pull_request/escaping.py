"""Escapes text from tasks and models for GitHub, so that it holds no markup, link, mention or formula."""

import re
from itertools import groupby

_PLAIN_WORD = re.compile(r"""[("']*[+-]?[^\W_]+(?:['\u2019,/-][^\W_]+|\.\d+)*%?[)"'.,;:?!]*""")
_REFERENCE = re.compile(r"gh-\d|www\.|\b[0-9a-f]{7,40}\b", re.IGNORECASE)
_LIST_MARKER = re.compile(r"\d+[.)]")
_ACTIVE_IN_COMMITS = re.compile(r"@(?=\w)|#(?=\d)|gh-(?=\d)|://|\[|skip-(?=checks)", re.IGNORECASE)


def redacted_line(text: str, held_out: re.Pattern[str], max_chars: int) -> str:
    """Put text on one line, remove the ids of held-out tasks from it, and cut it to length."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    line = " ".join(held_out.sub("(a held-out task)", printable).split())
    return line if len(line) <= max_chars else f"{line[: max_chars - 3]}..."


def escape_markdown(line: str) -> str:
    """Put each word that GitHub could act on in a code span, as a backslash does not stop a mention.

    In a table's cell each bar also needs a backslash, as a bar ends even a code span there.
    """
    words = line.split()
    plain = [bool(_PLAIN_WORD.fullmatch(word)) and not _REFERENCE.search(word) for word in words]
    if words and _LIST_MARKER.fullmatch(words[0]):
        plain[0] = False
    parts = []
    for is_plain, run in groupby(zip(plain, words, strict=True), lambda pair: pair[0]):
        text = " ".join(word for _, word in run)
        parts.append(text if is_plain else code_span(text))
    return " ".join(parts)


def escape_commit_text(text: str, held_out: re.Pattern[str], max_chars: int) -> str:
    """Return a redacted line with mentions, "fixes #1" and "[skip ci]" broken up, as GitHub acts on them."""
    return _ACTIVE_IN_COMMITS.sub(r"\g<0> ", redacted_line(text, held_out, max_chars))


def code_span(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
