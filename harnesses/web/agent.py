"""A web agent that lists what it could do on a page, and does what its model ranks first."""

from typing import Any

from options import list_options
from page import read_page
from reranker import rerank


class Agent:
    def reset(self) -> None:
        """Begin a new task."""
        self.in_form = False

    def predict(self, instruction: str, obs: dict[str, Any]) -> tuple[str, list[str]]:
        page = read_page(obs)
        options = list_options(instruction, page, self.in_form)
        if not options:
            return "There is nothing to act on.", ["FAIL"]
        scores = rerank(instruction, [option.description for option in options])
        best = options[scores.index(max(scores))]
        submits, self.in_form = self.in_form and not best.enters, best.enters
        return best.description, [best.action, "DONE"] if submits else [best.action]
