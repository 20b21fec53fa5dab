"""Keeps the agent from going round in circles. A page that has changed is a new page, so Next stays open."""

import re
from collections import Counter

from options import Option
from page import Page

WEIGHT = 10.0
"""How far a score falls for each earlier try."""
DESTRUCTIVE = re.compile(r"\b(delete|remove|discard|erase|clear|reset|(log|sign) ?out)\b", re.IGNORECASE)


class TriedHere:
    """Counts the actions that were taken on each page in one task."""

    def __init__(self) -> None:
        self._tries: Counter[tuple[Page, str]] = Counter()

    def adjust(self, scores: list[float], options: list[Option], instruction: str, page: Page) -> list[float]:
        """Lower what was tried here. Destructive clicks fall as far, unless the instruction asks for one."""
        tries = [self._tries[page, option.action] for option in options]
        return [
            score - WEIGHT * (max(tries) if _is_rash(option, instruction) else count)
            for score, option, count in zip(scores, options, tries, strict=True)
        ]

    def record(self, chosen: Option, page: Page) -> None:
        self._tries[page, chosen.action] += 1


def _is_rash(option: Option, instruction: str) -> bool:
    destroys = option.kind == "click" and bool(DESTRUCTIVE.search(option.description))
    return destroys and not DESTRUCTIVE.search(instruction)
