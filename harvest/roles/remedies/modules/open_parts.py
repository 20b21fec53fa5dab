"""Keeps a part of the request open until its values have been used and the screen has changed."""

import re
from typing import Any

QUOTED = re.compile(r'"([^"]+)"')
MAX_TRIES = 3


class OpenParts:
    def __init__(self) -> None:
        self._part, self._first_screenshot = "", b""
        self._tries: list[Any] = []
        self._described = ""

    def reopened(self, parts: list[str], screen: Any, screenshot: bytes) -> list[str]:
        """Put the last part back in front, if it looks unfinished."""
        if screen.kind != "window" or not self._part or self._part in parts or len(self._tries) >= MAX_TRIES:
            return parts
        unused = any(f'"{value}"' not in self._described for value in QUOTED.findall(self._part))
        return [self._part, *parts] if unused or screenshot == self._first_screenshot else parts

    def untried(self, options: list[Any]) -> list[Any]:
        return [option for option in options if option not in self._tries]

    def note(self, option: Any, screen: Any, screenshot: bytes) -> None:
        if screen.kind == "window":
            self._tries = [*self._tries, option] if option.part == self._part else [option]
            self._part, self._first_screenshot, self._described = option.part, screenshot, ""
        self._described += option.description
