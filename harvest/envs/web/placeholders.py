"""Placeholders such as {title} in settings and task files. {{title}} gives the literal text {title}."""

import re
from collections.abc import Callable, Mapping

BUILT_IN = ("url", "port", "python", "campaign")
_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_]\w*\})\}|(?<!\$)\{([A-Za-z_]\w*)\}")


def fill_placeholders(text: str, values: Mapping[str, str], escape: Callable[[str], str] = str) -> str:
    """Replace each placeholder that has a value. `escape` keeps the value from being read as code."""

    def replacement(found: re.Match[str]) -> str:
        return escape(values[found[2]]) if found[2] in values else found[1] or found[0]

    return _PLACEHOLDER.sub(replacement, text)


def placeholder_names(text: str) -> set[str]:
    return {found[2] for found in _PLACEHOLDER.finditer(text) if found[2]}
