"""Notes that the model writes in its replies, and is shown beside every screen."""

import re
from typing import Any

MAX_CHARS = 4000
MAX_NOTE_CHARS = 500
USAGE = """

Before the code block you may keep notes, one to a line, as `NOTE name: text`. You are shown them at every \
step, and a note replaces an older one of the same name. At the first step, note each part of the task. \
Later, note which parts are done, what did not work, and any value that you will need on another screen."""


class Notes:
    """Holds the notes of one task, oldest first."""

    def __init__(self) -> None:
        self.notes: dict[str, str] = {}

    def take(self, reply: str) -> None:
        for name, text in re.findall(r"^[-*` ]*NOTE +([^:\n]{1,60}):(.*)$", reply, re.MULTILINE):
            self.notes.pop(name.strip(), None)
            self.notes[name.strip()] = text.strip("*` \r")[:MAX_NOTE_CHARS]

    def shown_in(self, messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
        system, *middle, last = messages
        shown = [{"type": "text", "text": self._view()}] if self.notes else []
        return [
            {**system, "content": system["content"] + USAGE},
            *middle,
            {**last, "content": [*last["content"], *shown]},
        ]

    def _view(self) -> str:
        lines = [f"{name}: {text}" for name, text in reversed(self.notes.items())]
        while sum(map(len, lines)) > MAX_CHARS:
            lines.pop()
        if omitted := len(self.notes) - len(lines):
            lines.append(f"({omitted} older notes do not fit.)")
        return "\n".join(["Your notes, newest first:", *lines])
