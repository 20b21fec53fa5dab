"""Lets the agent enter values that the instruction gives without quotation marks."""

import re

from options import Element, Option

WEIGHT = 12.0
"""How far a score rises. A model that prefers another option by more than this keeps its choice."""
VALUE = re.compile(r"(?<![\w/:.-])-?[\w/:-]*\d[\w/:-]*|(?<=[\w,:] )[A-Z]\w+(?: [A-Z]\w+)*")
"""A word with a digit in it, or capitalised words that do not begin a sentence."""
ASKS_FOR_ENTRY = {
    "textbox": re.compile(r"\b(enter|type|write|fill|search|set|change)\b", re.IGNORECASE),
    "combobox": re.compile(r"\b(select|choose|pick|enter|search|set|change)\b", re.IGNORECASE),
}


def unquoted_entries(options: list[Option], instruction: str) -> list[Option]:
    """Return an entry of each value in each field that has none yet, if the instruction asks for entries."""
    if '"' in instruction:
        return []
    labels = {option.element.name.lower() for option in options}
    values = [value for value in VALUE.findall(instruction) if value.lower() not in labels]
    fields = [option.element for option in options if _awaits_value(option.element, values, instruction)]
    # Typing into an open drop-down list picks an entry, and Enter closes it.
    return [
        Option(field, value + "\n" if field.role == "combobox" else value)
        for field in fields
        for value in values
    ]


def favour_unquoted(scores: list[float], options: list[Option], instruction: str) -> list[float]:
    """Raise those entries, as the model tends to press the form's button before it has made them."""
    if '"' in instruction:
        return scores
    return [score + WEIGHT if option.text else score for score, option in zip(scores, options, strict=True)]


def _awaits_value(control: Element, values: list[str], instruction: str) -> bool:
    verbs = ASKS_FOR_ENTRY.get(control.role)
    if verbs is None or not verbs.search(instruction):
        return False
    # Typing adds to the text that a field came with.
    return not (
        control.value.endswith(tuple(values)) if control.role == "textbox" else control.value in values
    )
