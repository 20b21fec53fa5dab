"""Reads a request: its parts, and the values that it quotes."""

import re

QUOTED = re.compile(r'"([^"]+)"')
BREAK = re.compile(r'"[^"]*"|(?P<gap>[.!?;]\s+|,? (?:and )?then |, and )')


def split_request(instruction: str) -> list[str]:
    """Split at sentences and at ", and" or "then", but not inside quotation marks."""
    marked = BREAK.sub(lambda found: "\0" if found["gap"] else found[0], instruction)
    return [part.strip() for part in marked.split("\0") if part.strip()]


def mentions(part: str, name: str) -> bool:
    return bool(name) and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w)", part))
