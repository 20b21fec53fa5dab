"""Typed actions, whichever language the agent wrote them in, and the points and elements that they aim at."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

SAME_PLACE_PIXELS = 4
PIXELS_PER_CLICK = 100
"""How far one click of a mouse's wheel scrolls a web page."""


@dataclass(frozen=True)
class Point:
    """A position in screen pixels, from the top left."""

    x: int
    y: int

    def distance_to(self, other: "Point") -> float:
        return math.hypot(self.x - other.x, self.y - other.y)

    def __str__(self) -> str:
        return f"({self.x}, {self.y})"


@dataclass(frozen=True)
class PointerMove:
    """Where the pointer was in each of two frames; None where that is not known."""

    start: Point | None = None
    end: Point | None = None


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
class Element:
    """One control or piece of text, as an accessibility tree would give it."""

    role: str
    name: str
    x: int
    y: int
    width: int
    height: int
    interactive: bool
    showing: bool
    """False when it is covered or scrolled out of view."""
    value: str = ""
    checked: bool = False
    focused: bool = False
    id: str = ""
    """What actions call it, in an environment whose actions can name an element."""

    @property
    def centre(self) -> Point:
        return Point(self.x + self.width // 2, self.y + self.height // 2)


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
    ours, theirs = first.element, second.element
    # Ids change when a page loads again, so places come first.
    if first.point and second.point:
        renamed = ours and theirs and (ours.role, ours.name) != (theirs.role, theirs.name)
        same_target = same_place(first.point, second.point) and not renamed
    else:
        same_target = ours == theirs and (ours is not None or first.point is second.point)
    return same_target and replace(first, point=second.point, element=theirs) == second


def same_actions(first: Sequence[Action], second: Sequence[Action]) -> bool:
    return len(first) == len(second) and all(map(same_action, first, second))


def control_at(point: Point, elements: Sequence[Element]) -> Element | None:
    """Return the smallest visible control that holds the point."""
    controls = (element for element in elements if element.interactive and element.showing)
    under = [c for c in controls if 0 <= point.x - c.x < c.width and 0 <= point.y - c.y < c.height]
    return min(under, key=lambda control: control.width * control.height, default=None)


def complete_target(action: Action, elements: Sequence[Element]) -> Action:
    """Complete an action's target from the screen before it: a point gains its element, and the reverse."""
    found = None
    if action.point and not action.relative:
        found = control_at(action.point, elements)
    elif action.element and not action.point:
        found = next((element for element in elements if element.id == action.element.id), None)
    if found is None or not found.id:
        return action
    point = action.point or (found.centre if found.showing else None)
    return replace(action, point=point, element=ElementRef(found.id, found.role, found.name))
