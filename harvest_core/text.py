"""Makes any string safe to print and store."""

import re

_SURROGATES = re.compile("([\ud800-\udbff])([\udc00-\udfff])|[\ud800-\udfff]")


def to_valid_utf8(text: str) -> str:
    """Join each surrogate pair into its character, and replace each lone surrogate by "?".

    An emoji that JSON escaped is a pair once Python reads it as code, and one that was cut is a lone half.
    """
    return text if text.isascii() else _SURROGATES.sub(_join_pair, text)


def _join_pair(found: re.Match[str]) -> str:
    return chr(0x10000 + (ord(found[1]) - 0xD800) * 0x400 + ord(found[2]) - 0xDC00) if found[1] else "?"
