"""Has the agent go to what the instruction names, instead of typing that name somewhere."""

import re
from typing import Any

WEIGHT = 8.0


class NamedLinks:
    def __init__(self) -> None:
        self._followed: set[str] = set()

    def weighed(self, scores: list[float], options: list[Any], instruction: str) -> list[float]:
        return [
            score + self._shift(option, instruction) for score, option in zip(scores, options, strict=True)
        ]

    def note(self, option: Any) -> None:
        if _is_link(option):
            self._followed.add(option.control.name)

    def _shift(self, option: Any, instruction: str) -> float:
        if option.enters:
            return -WEIGHT if option.text in self._followed else 0.0
        if not _is_link(option) or option.control.name in self._followed:
            return 0.0
        return WEIGHT if _names(instruction, option.control.name) else 0.0


def _is_link(option: Any) -> bool:
    return bool(option.kind == "click" and option.control.role == "link")


def _names(instruction: str, name: str) -> bool:
    """Quoted whole, or else as it is spelt. An instruction's first word is its verb, and no name."""
    unquoted = re.sub(r'"[^"]*"', '""', instruction)
    spelt = re.search(rf"(?<=\s){re.escape(name)}(?![\w-])", unquoted)
    return len(name) > 2 and (f'"{name}"' in instruction or spelt is not None)
