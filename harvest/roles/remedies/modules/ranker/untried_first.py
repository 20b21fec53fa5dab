"""Keeps the agent from choosing the same action over and over."""

import re
from collections import Counter

from options import Element, Option

WEIGHT = 12.0
"""How far a score falls for each earlier try."""
DESTRUCTIVE = re.compile(r"\b(delete|remove|discard|erase|clear|reset|(log|sign) ?out)\b", re.IGNORECASE)


class Tried:
    """Counts the actions of one task, except presses that led somewhere new, as those of Next do."""

    def __init__(self) -> None:
        self._tries: Counter[tuple[str, str]] = Counter()
        self._screens: set[tuple[bytes, tuple[Element, ...]]] = set()
        self._last: Option | None = None

    def observe(self, screenshot: bytes, elements: list[Element]) -> None:
        """Count the last action, now that its result is on the screen."""
        screen = (screenshot, tuple(elements))
        if last := self._last:
            led_on = last.element.role in ("button", "link") and screen not in self._screens
            if not led_on:
                self._tries[last.description, last.action] += 1
        self._screens.add(screen)
        self._last = None

    def adjust(self, scores: list[float], options: list[Option], instruction: str) -> list[float]:
        """Lower what was tried. Destructive controls fall as far, unless the instruction asks for one."""
        tries = [self._tries[option.description, option.action] for option in options]
        return [
            score - WEIGHT * (max(tries) if _is_rash(option, instruction) else count)
            for score, option, count in zip(scores, options, tries, strict=True)
        ]

    def record(self, chosen: Option) -> None:
        self._last = chosen


def _is_rash(option: Option, instruction: str) -> bool:
    return bool(DESTRUCTIVE.search(option.element.name)) and not DESTRUCTIVE.search(instruction)
