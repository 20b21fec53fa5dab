"""A web agent that shows a chat model the page as text, and carries out its commands."""

from typing import Any

from memory import Memory
from reply import read_command

from actions import to_action
from chat import complete
from page import PageReader
from prompt import build_messages


class Agent:
    def reset(self) -> None:
        """Begin a new task."""
        self.memory, self.reader = Memory(), PageReader()

    def predict(self, instruction: str, obs: dict[str, Any]) -> tuple[str, list[str]]:
        page = self.reader.read(obs)
        self.memory.close_step(obs)
        reply = complete(build_messages(instruction, self.memory, page))
        command = read_command(reply)
        if self.memory.is_stuck(command):
            return reply, ["FAIL"]
        self.memory.open_step(command, page)
        return reply, [to_action(command, page)]
