"""Calls of Anthropic's computer and browser tools, and of OpenAI's computer tool.

A call is `{"name": ..., "input": ...}`. In the older computer tool the action is named in the input.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from gaft.actions import Action, ActionKind
from gaft.languages.arguments import (
    as_count,
    as_element,
    as_key_combination,
    as_lines,
    as_mouse_button,
    as_point,
    as_text,
    scroll_actions,
    wait_actions,
    with_keys_held,
)

Arguments = dict[str, Any]
_READ_ONLY = (
    *("screenshot", "zoom", "cursor_position", "read_page", "get_page_text", "find", "list_tabs"),
    *("read_console", "read_network"),
)


def is_tool_call(given: Arguments) -> bool:
    return isinstance(given.get("name"), str) or isinstance(given.get("action"), str)


def parse_action(given: Arguments) -> list[Action]:
    arguments = given.get("input", {}) if "name" in given else given
    name = arguments.get("action") or arguments.get("type") or given["name"]
    return [Action(ActionKind.look, text=name)] if name in _READ_ONLY else _PARSERS[name](arguments)


def _targeted_action(kind: ActionKind, given: Arguments, key: str = "target") -> Action:
    """Return an action aimed at the call's target, which is an element, a point or nothing."""
    target = given.get(key) or given
    if "ref" in target:
        return Action(kind, element=as_element(target["ref"]))
    if "selector" in target:
        return Action(kind, element=as_element(target["selector"]))
    if "x" in target:
        return Action(kind, as_point(target["x"], target["y"]))
    return Action(kind, as_point(target.get("coordinate"), None))


def _parse_click(button: str, clicks: int, given: Arguments) -> list[Action]:
    held = given.get("modifiers") or given.get("text")
    click = replace(_targeted_action(ActionKind.click, given), button=button, clicks=clicks)
    return with_keys_held(as_key_combination(held) if held else (), [click])


def _parse_generic_click(given: Arguments) -> list[Action]:
    """Parse `click`. Many agents define their own tool of this name, so it must have a known target."""
    click = _targeted_action(ActionKind.click, given)
    if not (click.point or click.element):
        raise ValueError("no target")
    return [replace(click, button=as_mouse_button(given.get("button", "left")))]


def _parse_drag(given: Arguments) -> list[Action]:
    if "from" in given:
        return [_targeted_action(ActionKind.move, given, "from"), _targeted_action(ActionKind.drag, given)]
    start = as_point(given.get("start_coordinate"), None)
    return [*([Action(ActionKind.move, start)] if start else []), _targeted_action(ActionKind.drag, given)]


def _parse_drag_path(given: Arguments) -> list[Action]:
    return [
        _targeted_action(ActionKind.move, given["path"][0]),
        _targeted_action(ActionKind.drag, given["path"][-1]),
    ]


def _parse_scroll(given: Arguments) -> list[Action]:
    scroll = _targeted_action(ActionKind.scroll, given)
    if "scroll_y" in given:
        return scroll_actions(given.get("scroll_x", 0), given["scroll_y"], scroll.point)
    way, clicks = given["scroll_direction"], as_count(given.get("scroll_amount") or 3)
    sign = {"up": 1, "right": 1, "down": -1, "left": -1}[way]
    return [replace(scroll, amount=sign * clicks, horizontal=way in ("left", "right"))]


def _parse_key(given: Arguments) -> list[Action]:
    presses = [
        Action(ActionKind.hotkey, keys=as_key_combination(name)) for name in as_text(given["text"]).split()
    ]
    return presses * as_count(given.get("repeat") or 1)


def _parse_keypress(given: Arguments) -> list[Action]:
    return [Action(ActionKind.hotkey, keys=as_key_combination("+".join(given["keys"]).lower()))]


def _parse_form_input(given: Arguments) -> list[Action]:
    if isinstance(value := given["value"], bool):
        return [replace(_targeted_action(ActionKind.select, given), text=str(value).lower())]
    return [replace(_targeted_action(ActionKind.type, given), text=as_text(str(value)), replaces=True)]


def _parse_target_only(kind: ActionKind, given: Arguments) -> list[Action]:
    return [_targeted_action(kind, given)]


_PARSERS: dict[str, Callable[[Arguments], list[Action]]] = {
    "click": _parse_generic_click,
    "left_click": partial(_parse_click, "left", 1),
    "right_click": partial(_parse_click, "right", 1),
    "middle_click": partial(_parse_click, "middle", 1),
    "double_click": partial(_parse_click, "left", 2),
    "triple_click": partial(_parse_click, "left", 3),
    **dict.fromkeys(("mouse_move", "hover", "move"), partial(_parse_target_only, ActionKind.move)),
    "left_mouse_down": partial(_parse_target_only, ActionKind.mouse_down),
    "left_mouse_up": partial(_parse_target_only, ActionKind.mouse_up),
    "left_click_drag": _parse_drag,
    "drag": _parse_drag_path,
    "scroll": _parse_scroll,
    "scroll_to": partial(_parse_target_only, ActionKind.scroll),
    "type": lambda given: [replace(_targeted_action(ActionKind.type, given), text=as_text(given["text"]))],
    "key": _parse_key,
    "keypress": _parse_keypress,
    "hold_key": lambda given: with_keys_held(
        as_key_combination(given["text"]), wait_actions(given["duration"])
    ),
    "wait": lambda given: wait_actions(given.get("duration", 1)),
    "form_input": _parse_form_input,
    "file_upload": lambda given: [
        replace(_targeted_action(ActionKind.upload, given), text=as_lines(given["paths"]))
    ],
    "navigate": lambda given: [Action(ActionKind.navigate, text=as_text(given["url"]))],
    "new_tab": lambda _: [Action(ActionKind.tab, text="new")],
    "close_tab": lambda _: [Action(ActionKind.tab, text="close")],
    "switch_tab": lambda given: [Action(ActionKind.tab, text=as_text(given["tab_id"]))],
}
