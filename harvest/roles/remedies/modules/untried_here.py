"""Keeps the agent from going round in circles. A page that has changed is a new page, so Next stays open."""

from collections import Counter
from typing import Any

WEIGHT = 10.0


class TriedHere:
    def __init__(self) -> None:
        self._uses: Counter[tuple[Any, str]] = Counter()

    def weighed(self, scores: list[float], options: list[Any], page: Any) -> list[float]:
        uses = [self._uses[page, option.action] for option in options]
        return [score - WEIGHT * count for score, count in zip(scores, uses, strict=True)]

    def note(self, option: Any, page: Any) -> None:
        self._uses[page, option.action] += 1
