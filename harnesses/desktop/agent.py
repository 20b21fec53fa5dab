"""A desktop agent that takes a request part by part, and for each does what its model ranks first."""

from itertools import groupby
from typing import Any

from menus import read_menus
from options import Option, click, list_options, press
from request import split_request
from reranker import rerank
from screen import Element, Screen, read_screen

RELEVANT = -2.0
"""An option that scores lower has little to do with the request."""
CLOSE = Option("close it", press("esc"))
DONE = Option("I have done what I could find to do.", "DONE")
GIVE_UP = Option("Nothing here fits the request.", "FAIL")


class Agent:
    def __init__(self, env: Any) -> None:
        self.env = env

    def reset(self) -> None:
        """Begin a new task."""
        self.parts: list[str] = []
        """The parts of the request that are not yet begun."""
        self.taken: list[Option] = []
        """What has been done since the last step in a plain window, that step included."""
        self.menus: dict[str, list[tuple[str, str]]] = {}

    def predict(self, instruction: str, obs: dict[str, Any]) -> tuple[str, list[str]]:
        elements = [Element(**element) for element in obs["elements"]]
        screen = read_screen(elements, obs["accessibility_tree"])
        if not self.taken:
            self.parts = split_request(instruction)
        options = self.open_options(screen)
        best = choose(options) or self.default(screen)
        self.remember(best, screen)
        return best.description, [best.action]

    def open_options(self, screen: Screen) -> list[Option]:
        """In a window, the options for every part left. In a menu or dialog, those for the part in hand."""
        if screen.kind == "window":
            menus = self.menus_of(screen) if self.parts else []
            options = [option for part in self.parts for option in list_options(part, screen, menus)]
            return [option for option in options if option not in self.taken]
        if not self.taken or not self.taken[0].part or self.taken[-1].then:
            return []
        used = {option.text for option in self.taken if option.text}
        options = list_options(self.taken[0].part, screen, [])
        return [option for option in options if option not in self.taken and option.text not in used]

    def default(self, screen: Screen) -> Option:
        """What to do when the model has no choice to make, or finds no option relevant."""
        if screen.kind == "window":
            return DONE if self.taken else GIVE_UP
        command = self.taken[-1].then if self.taken else ""
        for item in screen.controls:
            if screen.kind == "menu" and item.name == command:
                return Option(f'choose "{command}"', click(item))
        accept = Option(f'accept the "{screen.title}" dialog', press("enter"))
        return accept if screen.kind == "dialog" and accept not in self.taken else CLOSE

    def remember(self, option: Option, screen: Screen) -> None:
        if screen.kind != "window":
            self.taken.append(option)
        elif option.part:
            self.parts = self.parts[self.parts.index(option.part) + option.completes :]
            self.taken = [option]

    def menus_of(self, screen: Screen) -> list[tuple[str, str]]:
        application = screen.title.rpartition(" - ")[2]
        if application not in self.menus:
            self.menus[application] = read_menus(self.env)
        return self.menus[application]


def choose(options: list[Option]) -> Option | None:
    """Return the best option of the first part that has a relevant one. Earlier parts only give context."""
    for part, group in groupby(options, key=lambda option: option.part):
        offered = list(group)
        *scores, nothing = rerank(part, [*(option.description for option in offered), "none of these"])
        if max(scores) >= max(nothing, RELEVANT):
            return offered[scores.index(max(scores))]
    return None
