"""Remembers which actions changed nothing, so that the agent moves on."""

import re

from options import Option

WEIGHT = 12.0
"""How far the score of such an action falls."""
DESTRUCTIVE = re.compile(r"\b(delete|remove|discard|erase|clear|reset|(log|sign) ?out)\b", re.IGNORECASE)


class DeadEnds:
    """Holds the actions that were taken since the screen last changed."""

    def __init__(self) -> None:
        self._screenshot = b""
        self._taken_here: set[str] = set()

    def adjust(
        self, scores: list[float], options: list[Option], instruction: str, screenshot: bytes
    ) -> list[float]:
        """Lower what had no effect. Destructive controls fall too, unless the instruction asks for one."""
        if screenshot != self._screenshot or not self._taken_here:
            return scores
        lowered = [each.action in self._taken_here or _is_rash(each, instruction) for each in options]
        return [score - WEIGHT if falls else score for score, falls in zip(scores, lowered, strict=True)]

    def record(self, chosen: Option, screenshot: bytes) -> None:
        if screenshot != self._screenshot:
            self._screenshot, self._taken_here = screenshot, set()
        self._taken_here.add(chosen.action)


def _is_rash(option: Option, instruction: str) -> bool:
    return bool(DESTRUCTIVE.search(option.element.name)) and not DESTRUCTIVE.search(instruction)
