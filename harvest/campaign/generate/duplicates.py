"""Finds tasks that are nearly the same, which would count one skill twice, or leak across a split."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from harvest.campaign.generate.documents import Document, map_values, texts_in
from harvest.envs.task_files import fill_placeholders

SAME_WORDS = 0.9
"""The share of words from which two requests with the same steps are one task."""
_VALUE = re.compile(r"""\{\w+\}|"[^"]*"|“[^”]*”|(?<!\w)'[^']*'(?!\w)|\d+(?:[.,:/-]\d+)*""")
_VALUE_KEYS = (
    "text",
    "type",
    "answer",
    "equals",
    "contains",
    "lacks",
    "matches",
    "rows",
    "file",
    "same_as",
    "nth",
)


@dataclass(frozen=True)
class Outline:
    """A task file without its values: what stays the same from one variant to the next."""

    requests: tuple[str, ...]
    """With each row's values, and without case or punctuation."""
    words: tuple[str, ...]
    steps: str
    checks: str | None
    """None if they read only the answer, or the page, which says nothing of what is asked."""

    def resembles(self, other: "Outline") -> bool:
        if self.words == other.words or not set(self.requests).isdisjoint(other.requests):
            return True
        if self.steps != other.steps:
            return False
        same_checks = self.checks is not None and self.checks == other.checks
        return same_checks or SequenceMatcher(None, self.words, other.words).ratio() >= SAME_WORDS


def outline_of(document: Document) -> Outline:
    """Return the outline of a valid web or desktop task file."""
    request = document.get("instruction") or document["request"]
    rows = [{name: str(value) for name, value in row.items()} for row in document.get("parameters") or [{}]]
    requests = tuple(" ".join(_words(fill_placeholders(request, row))) for row in rows)
    quoted = {found[1:-1] for found in _VALUE.findall(request)}

    def without_value(key: str, value: Any) -> str:
        if key in _VALUE_KEYS or not isinstance(value, str) or value in quoted:
            return ""
        # In a query, double quotes are for names.
        return " ".join(_words(_VALUE.sub("", value.replace('"', " ") if key == "sql" else value)))

    def shape(value: Any) -> str:
        return " ".join(filter(None, texts_in(map_values(value, without_value))))

    checks = [check for check in document.get("check") or document.get("verifier", []) if "read" not in check]
    words = _words(_VALUE.sub("_", request))
    return Outline(requests, words, shape(document.get("reference", [])), shape(checks) or None)


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text.casefold()))
