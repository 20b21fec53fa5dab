"""Holds the agent back from confirming a form while parts of the request are still open."""

import re

from options import Element, Option

WEIGHT = 12.0
"""How far a score moves. A model that prefers another option by more than this keeps its choice."""
CHOICES = ("checkbox", "radio", "option")
CONFIRMS = re.compile(r"submit|ok|save|send|search|log ?in|apply|confirm|done|cancel", re.IGNORECASE)
UNTICKS = re.compile(r"\b(un(check|tick|select)|deselect|disable|off|clear|remove)\b", re.IGNORECASE)
SEVERAL_FIELDS = re.compile(r"\b(both|all|each|every|twice)\b", re.IGNORECASE)


def favour_open_items(
    scores: list[float], options: list[Option], instruction: str, elements: list[Element]
) -> list[float]:
    """On a form, raise the options that deal with something open. With none left, lower unticking."""
    if not any(CONFIRMS.fullmatch(option.element.name) for option in options):
        return scores
    waiting = _waiting_texts(options, instruction, elements)
    first = options[scores.index(max(scores))]
    leaves_form = first.element.role in ("button", "link") and not CONFIRMS.fullmatch(first.element.name)
    changes_field = first.text in waiting and first.element.value and not SEVERAL_FIELDS.search(instruction)
    if leaves_form or changes_field or UNTICKS.search(instruction):
        return scores
    is_open = [
        (option.text in waiting and not option.element.value) or _is_open_choice(option.element, instruction)
        for option in options
    ]
    if any(is_open):
        return [score + WEIGHT * raised for score, raised in zip(scores, is_open, strict=True)]
    return [score - WEIGHT * option.element.checked for score, option in zip(scores, options, strict=True)]


def _waiting_texts(options: list[Option], instruction: str, elements: list[Element]) -> set[str]:
    """Return the texts that are still to be typed. One that is a control's name is taken to mean that."""
    labels = {element.name.lower() for element in elements if element.interactive}
    texts = {option.text for option in options if option.text and option.text.lower() not in labels}
    if SEVERAL_FIELDS.search(instruction):
        return texts
    return {text for text in texts if not any(element.value.endswith(text.strip()) for element in elements)}


def _is_open_choice(element: Element, instruction: str) -> bool:
    """Whether it is an unticked choice or a shut section that the instruction names."""
    if element.checked or not element.name.strip() or CONFIRMS.fullmatch(element.name):
        return False
    if element.role == "tab":
        return element.name.split()[0].lower() in instruction.lower().split()
    named = re.search(rf"(?<!\w){re.escape(element.name)}(?!\w)", instruction)
    return element.role in CHOICES and named is not None
