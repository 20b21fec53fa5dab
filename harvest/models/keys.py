"""Reads API keys, and removes them from all that is shown or stored, since servers echo them."""

import os
import re

MIN_KEY_CHARS = 8
"""Shorter ones are placeholders, such as the EMPTY that local servers take."""

_SECRET_VARIABLE = re.compile(r"_(API_KEY|AUTH_TOKEN)$")
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/\s@:]*:[^/\s@]*@")
_keys_read: set[str] = set()


def read_key(variable: str) -> str | None:
    """Return the key in an environment variable, and remember to redact it."""
    if key := os.environ.get(variable, "").strip():
        _keys_read.add(key)
    return key or None


def redact_keys(text: str) -> str:
    """Replace every known API key in the text with "[key]"."""
    keys = _keys_read | {value.strip() for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)}
    for key in sorted(keys, key=len, reverse=True):
        if len(key) >= MIN_KEY_CHARS:
            text = text.replace(key, "[key]")
    return text


def redact_credentials(error: str) -> str:
    """Remove API keys, and the passwords in URLs, from an error message."""
    return _PASSWORD_IN_URL.sub("", redact_keys(error))
