"""Calls of Anthropic's computer and browser tools, and of OpenAI's computer tool.

A call is `{"name": ..., "input": ...}`. In the older computer tool the action is named in the input.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from gaft.actions import Action, ActionKind
from gaft.languages.arguments import (
    chord,
    count,
    element,
    holding,
    lines,
    mouse_button,
    position,
    scroll_by,
    text,
    wait,
)

Arguments = dict[str, Any]
_LOOKS = (
    *("screenshot", "zoom", "cursor_position", "read_page", "get_page_text", "find", "list_tabs"),
    *("read_console", "read_network"),
)


def is_call(given: Arguments) -> bool:
    return isinstance(given.get("name"), str) or isinstance(given.get("action"), str)


def read(given: Arguments) -> list[Action]:
    arguments = given.get("input", {}) if "name" in given else given
    name = arguments.get("action") or arguments.get("type") or given["name"]
    return [Action(ActionKind.look, text=name)] if name in _LOOKS else _READERS[name](arguments)


def _aimed(kind: ActionKind, given: Arguments, key: str = "target") -> Action:
    """The browser tools name a target, and the computer tools a coordinate or nothing."""
    target = given.get(key) or given
    if "ref" in target:
        return Action(kind, element=element(target["ref"]))
    if "selector" in target:
        return Action(kind, element=element(target["selector"]))
    if "x" in target:
        return Action(kind, position(target["x"], target["y"]))
    return Action(kind, position(target.get("coordinate"), None))


def _click(button: str, clicks: int, given: Arguments) -> list[Action]:
    held = given.get("modifiers") or given.get("text")
    click = replace(_aimed(ActionKind.click, given), button=button, clicks=clicks)
    return holding(chord(held) if held else (), [click])


def _plain_click(given: Arguments) -> list[Action]:
    """Many agents define a tool of this name themselves, so only a target that we know will do."""
    click = _aimed(ActionKind.click, given)
    if not (click.point or click.element):
        raise ValueError("no target")
    return [replace(click, button=mouse_button(given.get("button", "left")))]


def _drag(given: Arguments) -> list[Action]:
    if "from" in given:
        return [_aimed(ActionKind.move, given, "from"), _aimed(ActionKind.drag, given)]
    start = position(given.get("start_coordinate"), None)
    return [*([Action(ActionKind.move, start)] if start else []), _aimed(ActionKind.drag, given)]


def _drag_along(given: Arguments) -> list[Action]:
    return [_aimed(ActionKind.move, given["path"][0]), _aimed(ActionKind.drag, given["path"][-1])]


def _scroll(given: Arguments) -> list[Action]:
    scroll = _aimed(ActionKind.scroll, given)
    if "scroll_y" in given:
        return scroll_by(given.get("scroll_x", 0), given["scroll_y"], scroll.point)
    way, clicks = given["scroll_direction"], count(given.get("scroll_amount") or 3)
    sign = {"up": 1, "right": 1, "down": -1, "left": -1}[way]
    return [replace(scroll, amount=sign * clicks, horizontal=way in ("left", "right"))]


def _key(given: Arguments) -> list[Action]:
    presses = [Action(ActionKind.hotkey, keys=chord(name)) for name in text(given["text"]).split()]
    return presses * count(given.get("repeat") or 1)


def _keypress(given: Arguments) -> list[Action]:
    return [Action(ActionKind.hotkey, keys=chord("+".join(given["keys"]).lower()))]


def _form_input(given: Arguments) -> list[Action]:
    if isinstance(value := given["value"], bool):
        return [replace(_aimed(ActionKind.select, given), text=str(value).lower())]
    return [replace(_aimed(ActionKind.type, given), text=text(str(value)), replaces=True)]


def _single(kind: ActionKind, given: Arguments) -> list[Action]:
    return [_aimed(kind, given)]


_READERS: dict[str, Callable[[Arguments], list[Action]]] = {
    "click": _plain_click,
    "left_click": partial(_click, "left", 1),
    "right_click": partial(_click, "right", 1),
    "middle_click": partial(_click, "middle", 1),
    "double_click": partial(_click, "left", 2),
    "triple_click": partial(_click, "left", 3),
    **dict.fromkeys(("mouse_move", "hover", "move"), partial(_single, ActionKind.move)),
    "left_mouse_down": partial(_single, ActionKind.mouse_down),
    "left_mouse_up": partial(_single, ActionKind.mouse_up),
    "left_click_drag": _drag,
    "drag": _drag_along,
    "scroll": _scroll,
    "scroll_to": partial(_single, ActionKind.scroll),
    "type": lambda given: [replace(_aimed(ActionKind.type, given), text=text(given["text"]))],
    "key": _key,
    "keypress": _keypress,
    "hold_key": lambda given: holding(chord(given["text"]), wait(given["duration"])),
    "wait": lambda given: wait(given.get("duration", 1)),
    "form_input": _form_input,
    "file_upload": lambda given: [replace(_aimed(ActionKind.upload, given), text=lines(given["paths"]))],
    "navigate": lambda given: [Action(ActionKind.navigate, text=text(given["url"]))],
    "new_tab": lambda _: [Action(ActionKind.tab, text="new")],
    "close_tab": lambda _: [Action(ActionKind.tab, text="close")],
    "switch_tab": lambda given: [Action(ActionKind.tab, text=text(given["tab_id"]))],
}
