"""Replaces the secrets that a user marked with their placeholders, in any text that is shown or stored."""

import html
import json
from collections.abc import Mapping
from urllib.parse import quote, quote_plus


class Masker:
    """`secrets` maps each placeholder, such as {ADMIN_PASSWORD}, to its value."""

    def __init__(self, secrets: Mapping[str, str] | None = None) -> None:
        pairs = [(form, name) for name, value in (secrets or {}).items() for form in _spellings(value)]
        self._pairs = sorted(pairs, key=lambda pair: -len(pair[0]))

    def __bool__(self) -> bool:
        return bool(self._pairs)

    def __call__(self, text: str) -> str:
        for form, placeholder in self._pairs:
            text = text.replace(form, placeholder)
        return text

    def in_bytes(self, content: bytes) -> bytes:
        for form, placeholder in self._pairs:
            content = content.replace(form.encode(), placeholder.encode())
        return content


def _spellings(value: str) -> set[str]:
    """As it is, and as an address, a page, JSON or Python would write it."""
    forms = {
        value,
        quote(value, safe=""),
        quote(value),
        quote_plus(value),
        html.escape(value),
        repr(value)[1:-1],
    }
    for _ in range(2):  # a tool call's arguments are JSON inside JSON
        forms |= {json.dumps(form, ensure_ascii=plain)[1:-1] for form in forms for plain in (True, False)}
    return forms
