"""An agent for long instructions. It takes one sentence a step, and does what its model ranks first."""

from options import list_options
from page import read_page
from reranker import rerank


class Agent:
    def reset(self):
        self.done = 0

    def predict(self, instruction, obs):
        request, *rest = instruction.split(". ")[self.done :]
        self.done += 1
        if not (options := list_options(request, read_page(obs), [])):
            return "There is nothing to act on.", ["FAIL"]
        scores = rerank(request, [option.description for option in options])
        best = options[scores.index(max(scores))]
        return best.description, [best.action] if rest else [best.action, "DONE"]
