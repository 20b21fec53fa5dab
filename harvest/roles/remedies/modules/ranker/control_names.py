"""Gives the model words for controls that have no name of their own."""

from collections import Counter
from dataclasses import replace

from options import Element

NEAR_PIXELS = 30


def with_names(elements: list[Element]) -> list[Element]:
    """Name each unnamed element after the text beside it, or else by its place among its kind."""
    texts = [element for element in elements if element.role == "text"]
    totals = Counter(element.role for element in elements)
    seen: Counter[str] = Counter()
    named = []
    for element in elements:
        seen[element.role] += 1
        place = _ordinal(seen[element.role]) if totals[element.role] > 1 else ""
        named.append(replace(element, name=element.name or _label(element, texts) or place))
    return named


def _label(control: Element, texts: list[Element]) -> str:
    """Return the nearest text on the control's line to its left, or just above it."""
    middle = control.y + control.height / 2
    left = [text for text in texts if text.y <= middle <= text.y + text.height and text.x < control.x]
    if left:
        return max(left, key=lambda text: text.x).name
    above = [text for text in texts if 0 <= control.y - text.y <= NEAR_PIXELS + text.height]
    return max(above, key=lambda text: text.y).name if above else ""


def _ordinal(number: int) -> str:
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"
