"""Remembers the steps of a task."""

import json
from dataclasses import dataclass
from typing import Any

from page import Page

MAX_STEPS = 10


@dataclass
class Step:
    command: dict[str, Any]
    url: str
    outcome: str = ""


class Memory:
    def __init__(self) -> None:
        self.steps: list[Step] = []

    def open_step(self, command: dict[str, Any], page: Page) -> None:
        self.steps.append(Step(command, page.url))

    def close_step(self, obs: dict[str, Any]) -> None:
        """Note how the last step ended."""
        if self.steps:
            self.steps[-1].outcome = obs.get("error") or obs.get("feedback") or "ok"

    def is_stuck(self, command: dict[str, Any]) -> bool:
        if command["action"] == "wait":
            return False
        return [step.command for step in self.steps[-2:]] == [command, command]

    def text(self, page: Page) -> str:
        lines = []
        for step in self.steps[-MAX_STEPS:]:
            place = "this page" if step.url == page.url else "an earlier page"
            lines.append(f"On {place}: {json.dumps(step.command)} -> {step.outcome}")
        return "\n".join(lines) or "None yet."
