"""Typed actions, whichever language the agent wrote them in."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache

from harvest_core.text import to_valid_utf8

# A larger count of clicks or presses is a mistake, and expanding it could exhaust memory.
MAX_COUNT = 1000
# The limit on one source's actions, keys and typed characters together.
MAX_SIZE = 200_000
# Any point up to here is merely off the screen. Far beyond it, the distance between two overflows.
MAX_NUMBER = 1e100
SAME_PLACE_PIXELS = 4
PIXELS_PER_CLICK = 100
"""How far one click of a mouse's wheel scrolls a web page."""


@dataclass(frozen=True)
class Point:
    """A position in screen pixels, from the top left."""

    x: int
    y: int

    def distance_to(self, other: Point) -> float:
        return math.hypot(self.x - other.x, self.y - other.y)

    def __str__(self) -> str:
        return f"({self.x}, {self.y})"


class ActionKind(StrEnum):
    """What an action does; `code` is anything that was not understood."""

    click = "click"
    move = "move"
    drag = "drag"
    mouse_down = "mouse_down"
    mouse_up = "mouse_up"
    scroll = "scroll"
    type = "type"
    hotkey = "hotkey"
    key_down = "key_down"
    key_up = "key_up"
    wait = "wait"
    done = "done"
    fail = "fail"
    code = "code"
    select = "select"
    upload = "upload"
    navigate = "navigate"
    tab = "tab"
    dialog = "dialog"
    look = "look"


@dataclass(frozen=True)
class ElementRef:
    """The element that an action aims at. Role and name are empty until it is found on a screen."""

    id: str
    role: str = ""
    name: str = ""

    def __str__(self) -> str:
        return f'the {self.role} "{self.name}"' if self.role else f"element {self.id}"


@dataclass(frozen=True)
class Action:
    """One input event. Its target is a `point`, an `element`, both, or else wherever the pointer or focus is.

    With `relative`, `point` is an offset from the pointer. A positive `amount` scrolls up or right, in
    clicks of the wheel; `pixels` is the same distance, where the agent gave it exactly. With `replaces`,
    typing takes the place of the field's text.

    `text` is what is typed; the options to `select` or files to `upload`, one on each line; the address
    to `navigate` to, or back, forward or reload; the `tab` to go to, or new or close; the reply to a `dialog`
    whose `button` is accept or dismiss; how the agent takes a `look`; or its answer, with `done` and `fail`.
    """

    kind: ActionKind
    point: Point | None = None
    button: str = "left"
    clicks: int = 1
    text: str = ""
    keys: tuple[str, ...] = ()
    amount: int = 0
    horizontal: bool = False
    seconds: float = 0.0
    relative: bool = False
    element: ElementRef | None = None
    replaces: bool = False
    pixels: int = 0


def same_place(first: Point | None, second: Point | None) -> bool:
    """Whether two points differ by no more than an agent's aim does."""
    if first is None or second is None:
        return first is second
    return first.distance_to(second) <= SAME_PLACE_PIXELS


def same_action(first: Action, second: Action) -> bool:
    """Whether two actions are equal, give or take a few pixels."""
    return (
        first.kind is second.kind
        and _same_target(first, second)
        and replace(first, point=second.point, element=second.element) == second
    )


def _same_target(first: Action, second: Action) -> bool:
    """Whether two actions aim at the same place or element."""
    ours, theirs = first.element, second.element
    # Ids change when a page loads again, so places come first.
    if first.point and second.point:
        renamed = ours and theirs and (ours.role, ours.name) != (theirs.role, theirs.name)
        return same_place(first.point, second.point) and not renamed
    return ours == theirs and (ours is not None or first.point is second.point)


def same_actions(first: Sequence[Action], second: Sequence[Action]) -> bool:
    """Whether two sequences hold the same actions in the same order."""
    return len(first) == len(second) and all(map(same_action, first, second))


@lru_cache(maxsize=8192)
def parse_actions(source: str) -> tuple[Action, ...]:
    """Read an action in any language that `gaft.languages` has. Never executes it and never raises."""
    # The languages need the types above.
    from gaft.languages import read_actions

    source, size = to_valid_utf8(source.strip()), 0
    actions: list[Action] = []
    for parsed in read_actions(source):
        actions += parsed
        if (size := size + sum(1 + len(action.keys) + len(action.text) for action in parsed)) > MAX_SIZE:
            return (Action(ActionKind.code, text=source),)
    return tuple(actions)
