"""Keeps a long history short: old steps become a summary, and the rules and the task stay as they are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

RECENT_STEPS = 4
MAX_OLD_CHARS = 6000
MAX_SUMMARY_CHARS = 3000
REQUEST = """Someone will take over this task on a computer, and will not see the steps below. Tell them in \
at most 300 words what has been done, what failed, and every name or value that is still needed. Leave out \
coordinates, which no longer hold.

{task}
The summary so far: {summary}

The steps since:
{steps}"""


class Compaction:
    """Holds the summary of one task's old steps. `ask` puts messages to the model."""

    def __init__(self, ask: Callable[[list[dict[str, Any]]], str]) -> None:
        self.ask, self.summary, self.folded = ask, "", 0

    def shortened(self, messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """After the rules and the task, each step is two messages: the model's reply, and what followed."""
        system, task, *steps = messages
        old = [reply["content"] for reply in steps[2 * self.folded : -2 * RECENT_STEPS : 2]]
        if sum(map(len, old)) > MAX_OLD_CHARS:
            request = REQUEST.format(
                task=task["content"][0]["text"], summary=self.summary or "none", steps="\n\n".join(old)
            )
            if summary := self.ask([{"role": "user", "content": request}]).strip():
                self.summary, self.folded = summary[:MAX_SUMMARY_CHARS], self.folded + len(old)
        if not self.folded:
            return messages
        recap = {"type": "text", "text": f"Your first {self.folded} steps, in short: {self.summary}"}
        return [system, {**task, "content": [*task["content"], recap]}, *steps[2 * self.folded :]]
