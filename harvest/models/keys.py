"""Keeps keys out of everything that is shown or stored. Servers echo them in their errors."""

import os
import re

MIN_KEY_CHARS = 8
"""Shorter ones are placeholders, such as the EMPTY that local servers take."""

_SECRET_VARIABLE = re.compile(r"_(API_KEY|AUTH_TOKEN)$")
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/\s@:]*:[^/\s@]*@")
_read: set[str] = set()


def read_key(variable: str) -> str | None:
    if key := os.environ.get(variable, "").strip():
        _read.add(key)
    return key or None


def redact_keys(text: str) -> str:
    keys = _read | {value.strip() for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)}
    for key in sorted(keys, key=len, reverse=True):
        if len(key) >= MIN_KEY_CHARS:
            text = text.replace(key, "[key]")
    return text


def redact_credentials(error: str) -> str:
    return _PASSWORD_IN_URL.sub("", redact_keys(error))
