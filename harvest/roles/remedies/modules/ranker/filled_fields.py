"""Has the agent fill in each field of a form once, with the text that is meant for it."""

import re

from options import Element, Option

WEIGHT = 16.0
"""How far a score falls. A model that prefers the option by more than this keeps its choice."""


class FilledFields:
    """Remembers the fields that the agent typed into. One that came prefilled is still open to change."""

    def __init__(self) -> None:
        self._typed_into: set[tuple[int, int]] = set()

    def adjust(self, scores: list[float], options: list[Option], instruction: str) -> list[float]:
        """Lower the options on a field that is done, and those that type another field's text."""
        fields = list(dict.fromkeys(option.element for option in options if option.element.role == "textbox"))
        meant = _texts_by_field(fields, instruction)

        def is_unwanted(option: Option) -> bool:
            field = option.element
            if field.role == "textbox" and field.value and (field.x, field.y) in self._typed_into:
                return True
            return bool(option.text) and field in meant and option.text != meant[field]

        return [score - WEIGHT * is_unwanted(option) for score, option in zip(scores, options, strict=True)]

    def record(self, chosen: Option) -> None:
        if chosen.text:
            self._typed_into.add((chosen.element.x, chosen.element.y))


def _texts_by_field(fields: list[Element], instruction: str) -> dict[Element, str]:
    """Pair the quoted texts with as many fields, where their order is clear.

    It is the order in which the instruction names the fields. If none has a label, it is that of the form.
    """
    texts = re.findall(r'"([^"]+)"', instruction)
    if len(texts) != len(fields):
        return {}
    unquoted = re.sub(r'"[^"]+"', "", instruction).lower()
    labels = {field: field.name.lower().strip(" :*") for field in fields if field.name[:1].isalpha()}
    if not labels:
        return dict(zip(fields, texts, strict=True))
    found = {
        field: re.search(rf"(?<!\w){re.escape(label)}(?!\w)", unquoted) for field, label in labels.items()
    }
    places = {field: match.start() for field, match in found.items() if match}
    if len(places) < len(fields):
        return {}
    return dict(zip(sorted(fields, key=lambda field: places[field]), texts, strict=True))
