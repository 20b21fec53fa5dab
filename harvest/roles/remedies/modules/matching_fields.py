"""Steers each value toward the field that the instruction names for it."""

import re
from itertools import dropwhile
from typing import Any

WEIGHT = 6.0
COMMON = {"a", "an", "and", "as", "for", "in", "is", "of", "on", "the", "this", "to", "with", "your"}


def weighed_by_label(scores: list[float], options: list[Any], instruction: str, page: Any) -> list[float]:
    shifts = [_shift(option, instruction, page) if option.enters else 0.0 for option in options]
    return [score + shift for score, shift in zip(scores, shifts, strict=True)]


def _shift(option: Any, instruction: str, page: Any) -> float:
    label = _words(option.control.name)
    place = instruction.lower().rfind(option.text.lower())
    # The words between the previous quoted value and this one.
    lead = re.split(r'"[^"]*"', instruction[: max(place, 0)])[-1]
    if label and label <= _words(lead):
        return WEIGHT
    following = dropwhile(lambda control: control.id != option.control.id, page.controls)
    button = next((control.name for control in following if control.role == "button"), "")
    unquoted = _words(re.sub(r'"[^"]*"', " ", instruction))
    # The last word of a label says what the field holds, as in "Billing address".
    head = set(re.findall(r"[^\W_]+", option.control.name.lower())[-1:])
    named = (
        not label or label <= unquoted or _words(button) <= unquoted or _words(" ".join(head)) & _words(lead)
    )
    return 0.0 if named else -WEIGHT


def _words(text: str) -> set[str]:
    """Cut to five letters, so that "assign" meets "Assigned"."""
    return {word[:5] for word in re.findall(r"[^\W_]+", text.lower()) if word not in COMMON}
