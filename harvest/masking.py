"""Replaces the secrets that a user marked with their placeholders, in any text that is shown or stored."""

import html
import json
import re
from collections.abc import Mapping


class Masker:
    """Hides secrets in text. `secrets` maps each placeholder, such as {ADMIN_PASSWORD}, to its value."""

    def __init__(self, secrets: Mapping[str, str] | None = None) -> None:
        longest_first = sorted((secrets or {}).items(), key=lambda pair: -len(pair[1]))
        self._patterns = [
            (re.compile("".join(map(_escaped_forms_pattern, value))), name) for name, value in longest_first
        ]

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def __call__(self, text: str) -> str:
        for pattern, placeholder in self._patterns:
            text = placeholder.join(pattern.split(text))
        return text

    def in_bytes(self, content: bytes) -> bytes:
        """Hide the secrets in UTF-8 content, and leave every other byte as it is."""
        for pattern, placeholder in self._patterns:
            parts = re.split(pattern.pattern.encode(errors="surrogateescape"), content)
            content = placeholder.encode().join(parts)
        return content


def _escaped_forms_pattern(character: str) -> str:
    """Return a regular expression for one character: as it is, or escaped for a URL, HTML, JSON or Python.

    Programs disagree on which characters to escape, so each is matched by itself.
    """
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    # JSON inside JSON, as in a tool call's arguments, doubles the backslashes.
    unicode_escape = f"\\u{code:04x}" if character.isascii() else json.dumps(character)[1:-1]
    escapes = [
        "".join(f"%(?:25)*{byte:02x}" for byte in character.encode(errors="surrogateescape")),
        unicode_escape.replace("\\", r"\\{1,4}"),
        f"&#0*{code};|&#x0*{code:x};",
        *([html.escape(character)] if character in '&<>"' else []),
    ]
    literal = {" ": "[ +]|%2[bB]", "\\": r"\\{4}|\\{1,2}"}.get(character, rf"\\{{0,3}}{re.escape(character)}")
    return f"(?:(?i:{'|'.join(escapes)})|{literal})"
