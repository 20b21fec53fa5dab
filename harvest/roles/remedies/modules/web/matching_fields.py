"""Steers each value toward the field that the instruction names for it."""

import re

from options import CLICKABLE, Option, button_after
from page import Control, Page

WEIGHT = 6.0
"""How far a score moves. A cross-encoder's scores span about 20, so a strong preference still wins."""
STEM_LETTERS = 5
"""Words are compared by their first letters, so that "assign" matches "Assigned"."""
STOP_WORDS = {"a", "an", "and", "as", "for", "in", "is", "of", "on", "the", "this", "to", "with", "your"}
QUOTED = re.compile(r'"[^"]*"')
LABEL_AFTER = re.compile(r' (?:as|in|into) (.*?)(?: and |[",.]|$)')
OF_RECORD = re.compile(r'([^"]*?) of ((?:(?! to | and )[^"])*(?:"[^"]*")?) to ')
ASKS_FOR_AN_EDIT = re.compile(
    r"(please )?(add|assign|change|create|enter|fill|make|put|rename|set|type|update|use)\b", re.IGNORECASE
)
WORD = re.compile(r"[^\W_]+")


def adjust_for_labels(
    scores: list[float], options: list[Option], instruction: str, page: Page
) -> list[float]:
    """Raise the entering of a value in the field that is named for it, and lower that in unrelated fields."""
    return [score + _shift(option, instruction, page) for score, option in zip(scores, options, strict=True)]


def _shift(option: Option, instruction: str, page: Page) -> float:
    field = option.control
    if not option.enters or field is None or not _stems(field.name):
        return 0.0
    context = _context(option.text, instruction, page)
    if _mentions(context, field.name):
        # In `Delete the user "bob"` the value picks a record, and must not overwrite a User field.
        return WEIGHT if ASKS_FOR_AN_EDIT.match(instruction) else 0.0
    if _may_be_meant(field, context, instruction, page):
        return 0.0
    # If nothing else on the page fits either, the label may just be a synonym, as "Town" is for "city".
    others = (control for control in page.controls if control != field and control.role != "button")
    return -WEIGHT if any(_stems(control.name) & _stems(instruction) for control in others) else 0.0


def _context(value: str, instruction: str, page: Page) -> str:
    """Return the words that say where a value goes.

    They follow it in `"Ann" as the name`. In `the email of user "bob" to VALUE` they are "the email" for
    the value, and "user" for "bob". Otherwise they are those since the previous quoted text.
    """
    pattern = re.escape(value)
    quoted = re.search(f'"{pattern}"', instruction)
    unquoted = QUOTED.sub(lambda match: " " * len(match[0]), instruction)
    found = quoted or re.search(rf"(?<!\w){pattern}(?!\w)", unquoted, re.IGNORECASE)
    if found is None:  # a word of some quoted text, or a file that the instruction does not name
        return ""
    for record in OF_RECORD.finditer(instruction):
        if record.start(2) <= found.start() <= record.end():
            return record[1] if found.start() == record.end() else QUOTED.sub("", record[2])
    after = LABEL_AFTER.match(instruction, found.end())
    fields = (control for control in page.controls if control.role not in CLICKABLE)
    if after and any(_mentions(after[1], field.name) for field in fields):
        return after[1]
    return QUOTED.split(instruction[: found.start()])[-1]


def _may_be_meant(field: Control, context: str, instruction: str, page: Page) -> bool:
    """Whether the instruction has the field's label, its form's button, or the label's last word.

    The last word says what a field holds, as in "Billing address". A field with no button may be meant too.
    """
    unquoted = QUOTED.sub(" ", instruction)
    button = button_after(field, page)
    if button is None or _stems(button.name) <= _stems(unquoted):
        return True
    return _mentions(unquoted, field.name) or _mentions(context, WORD.findall(field.name)[-1])


def _mentions(text: str, label: str) -> bool:
    """Whether the text has every word of the label, in any order."""
    return bool(_stems(label)) and _stems(label) <= _stems(text)


def _stems(text: str) -> set[str]:
    return {word[:STEM_LETTERS] for word in WORD.findall(text.lower()) if word not in STOP_WORDS}
