"""The controls and text on a screen, and which of them an action aims at."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gaft.actions import Action, ElementRef, Point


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


def control_at(point: Point, elements: Sequence[Element]) -> Element | None:
    """Return the smallest visible control that holds the point."""
    controls = (element for element in elements if element.interactive and element.showing)
    under = [c for c in controls if 0 <= point.x - c.x < c.width and 0 <= point.y - c.y < c.height]
    return min(under, key=lambda control: control.width * control.height, default=None)


def complete_target(action: Action, elements: Sequence[Element]) -> Action:
    """Complete an action's target from the screen before it: a point gains its element, and the reverse."""
    if action.point is not None:
        found = None if action.relative else control_at(action.point, elements)
    elif action.element is not None:
        found = next((element for element in elements if element.id == action.element.id), None)
    else:
        return action
    if found is None or not found.id:
        return action
    point = action.point or (found.centre if found.showing else None)
    return replace(action, point=point, element=ElementRef(found.id, found.role, found.name))
