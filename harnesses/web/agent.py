"""A web agent that lists what it could do on a page, and does what its model ranks first."""

from typing import Any

from options import Option, list_options
from page import read_page
from reranker import rerank


class Agent:
    def reset(self) -> None:
        """Begin a new task."""
        self.entered: list[Option] = []

    def predict(self, instruction: str, obs: dict[str, Any]) -> tuple[str, list[str]]:
        page = read_page(obs)
        options = list_options(instruction, page, self.entered)
        if not options:
            return "There is nothing to act on.", ["FAIL"]
        scores = rerank(instruction, [option.description for option in options])
        best = options[scores.index(max(scores))]
        submits = bool(self.entered) and not best.enters
        self.entered = [*self.entered, best] if best.enters else []
        return best.description, [best.action, "DONE"] if submits else [best.action]
