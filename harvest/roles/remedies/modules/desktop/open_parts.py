"""Keeps a part of the request open until its values have been used and the screen has changed."""

import re

from options import Option
from request import QUOTED
from screen import Screen

MAX_TRIES = 3
DESTRUCTIVE = re.compile(r"\b(delete|remove|discard|erase|cut|undo)\b", re.IGNORECASE)


class OpenParts:
    """Follows the part in hand: what was tried for it, and the screen before the last try."""

    def __init__(self) -> None:
        self._part, self._screenshot_before = "", b""
        self._tries: list[Option] = []
        self._described = ""
        self._retrying = False

    def reopened(self, parts: list[str], screen: Screen, screenshot: bytes) -> list[str]:
        """Put the last part back in front, if it looks unfinished."""
        self._retrying = False
        if screen.kind != "window" or not self._part or self._part in parts or len(self._tries) >= MAX_TRIES:
            return parts
        unused = any(f'"{value}"' not in self._described for value in QUOTED.findall(self._part))
        self._retrying = unused or screenshot == self._screenshot_before
        return [self._part, *parts] if self._retrying else parts

    def untried(self, options: list[Option]) -> list[Option]:
        """Leave out what was tried. A further try is a guess, so it destroys nothing unasked."""
        return [option for option in options if option not in self._tries and not self._is_rash(option)]

    def record(self, chosen: Option, screen: Screen, screenshot: bytes) -> None:
        if screen.kind == "window":
            self._tries = [*self._tries, chosen] if chosen.part == self._part else [chosen]
            self._part, self._screenshot_before, self._described = chosen.part, screenshot, ""
        self._described += chosen.description

    def _is_rash(self, option: Option) -> bool:
        if not self._retrying or option.part != self._part or DESTRUCTIVE.search(self._part):
            return False
        return DESTRUCTIVE.search(option.description) is not None
