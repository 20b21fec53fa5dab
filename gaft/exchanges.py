"""Writes out a step's model calls for a reader: what the harness sent, and what came back."""

import json
from collections.abc import Iterator

from gaft.run import Exchange

# The same in every request, and no part of what the model reads.
_SKIPPED_KEYS = frozenset({"model", "type", "cache_control", "media_type", "detail", "stream"})
MAX_DEPTH = 12


def request_text(exchange: Exchange) -> str:
    """Return a request as plain lines, whichever API it is in. An image is the name of its file."""
    return _json_as_lines(exchange.request)


def reply_text(exchange: Exchange) -> str:
    """Return the reply's words and tool calls, or else the error, or else the reply's own fields."""
    words = "\n".join(filter(None, (exchange.text, exchange.calls)))
    return words or (
        f"The call failed: {exchange.error}" if exchange.error else _json_as_lines(exchange.reply)
    )


def _json_as_lines(text: str) -> str:
    try:
        return "\n".join(_lines(json.loads(text), "", 0))
    except (ValueError, RecursionError):
        return text


def _lines(value: object, key: str, depth: int) -> Iterator[str]:
    if isinstance(value, dict) and depth < MAX_DEPTH:
        for name, inner in value.items():
            yield from () if name in _SKIPPED_KEYS else _lines(inner, name, depth + 1)
    elif isinstance(value, list) and depth < MAX_DEPTH and any(isinstance(each, dict) for each in value):
        for inner in value:
            yield from _lines(inner, key, depth + 1)
    elif key == "role":
        yield f"[{value}]"
    elif isinstance(value, str):
        yield value if key in ("content", "text") else f"{key}: {value}"
    elif value is not None:
        yield f"{key}: {json.dumps(value, ensure_ascii=False)}"
