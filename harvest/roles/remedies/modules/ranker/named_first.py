"""Keeps the agent from guessing when the instruction quotes what to click."""

import re

from options import Option

WEIGHT = 12.0
"""How far a score rises. A model that prefers another option by more than this keeps its choice."""
TO_CLICK = re.compile(r'\b(?:click|press|tap|open)(?:(?! and | then )[^".,])*"([^"]+)"', re.IGNORECASE)
OPENERS = ("tab", "menuitem", "treeitem")
DESTRUCTIVE = re.compile(r"\b(delete|remove|discard|erase|clear|reset|(log|sign) ?out)\b", re.IGNORECASE)


def favour_named(scores: list[float], options: list[Option], instruction: str) -> list[float]:
    """Raise the control of the one quoted name. If none shows, raise the tabs and menus that may hide it."""
    target = TO_CLICK.search(instruction)
    if target is None or instruction.count('"') != 2:
        return scores
    raised = [option.element.name == target[1] and not option.text for option in options]
    if not any(raised):
        controls = (option.element for option in options)
        raised = [control.role in OPENERS and not DESTRUCTIVE.search(control.name) for control in controls]
    return [score + WEIGHT * rises for score, rises in zip(scores, raised, strict=True)]
