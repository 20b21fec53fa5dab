"""Calls of Anthropic's computer and browser tools, and of OpenAI's computer tool.

A call is `{"name": ..., "input": ...}`. In the older computer tool the action is named in the input.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from gaft.actions import Action, ActionKind, ElementRef
from gaft.languages import arguments as args

Arguments = dict[str, Any]
_READ_ONLY = (
    *("screenshot", "zoom", "cursor_position", "read_page", "get_page_text", "find", "list_tabs"),
    *("read_console", "read_network"),
)


def parse_action(given: Arguments) -> list[Action]:
    arguments = given.get("input", {}) if "name" in given else given
    name = arguments.get("action") or arguments.get("type") or given["name"]
    return [Action(ActionKind.look, text=name)] if name in _READ_ONLY else _PARSERS[name](arguments)


def _aimed_action(kind: ActionKind, given: Arguments, key: str = "target", **fields: Any) -> list[Action]:
    """Return one action aimed at the call's target, which is an element, a point or nothing."""
    target = given.get(key) or given
    for name in ("ref", "selector"):
        if name in target:
            return [Action(kind, element=ElementRef(args.as_text(target[name])), **fields)]
    x, y = (target["x"], target["y"]) if "x" in target else (target.get("coordinate"), None)
    return [Action(kind, args.as_point(x, y), **fields)]


def _parse_click(button: str, clicks: int, given: Arguments) -> list[Action]:
    held = given.get("modifiers") or given.get("text")
    click = _aimed_action(ActionKind.click, given, button=button, clicks=clicks)
    return args.with_keys_held(args.as_hotkey(held) if held else (), click)


def _parse_generic_click(given: Arguments) -> list[Action]:
    """Parse `click`. Many agents define their own tool of this name, so it must have a known target."""
    (click,) = _aimed_action(ActionKind.click, given)
    if not (click.point or click.element):
        raise ValueError("no target")
    return [replace(click, button=args.as_mouse_button(given.get("button", "left")))]


def _parse_drag(given: Arguments) -> list[Action]:
    drag = _aimed_action(ActionKind.drag, given)
    if "from" in given:
        return _aimed_action(ActionKind.move, given, "from") + drag
    start = args.as_point(given.get("start_coordinate"), None)
    return [Action(ActionKind.move, start), *drag] if start else drag


def _parse_drag_path(given: Arguments) -> list[Action]:
    path = given["path"]
    return _aimed_action(ActionKind.move, path[0]) + _aimed_action(ActionKind.drag, path[-1])


def _parse_scroll(given: Arguments) -> list[Action]:
    (scroll,) = _aimed_action(ActionKind.scroll, given)
    if "scroll_y" in given:
        return args.scroll_actions(given.get("scroll_x", 0), given["scroll_y"], scroll.point)
    way, clicks = given["scroll_direction"], args.as_count(given.get("scroll_amount") or 3)
    sign = {"up": 1, "right": 1, "down": -1, "left": -1}[way]
    return [replace(scroll, amount=sign * clicks, horizontal=way in ("left", "right"))]


def _parse_key(given: Arguments) -> list[Action]:
    names = args.as_text(given["text"]).split()
    presses = [Action(ActionKind.hotkey, keys=args.as_hotkey(name)) for name in names]
    return presses * args.as_count(given.get("repeat") or 1)


def _parse_form_input(given: Arguments) -> list[Action]:
    if isinstance(value := given["value"], bool):
        return _aimed_action(ActionKind.select, given, text=str(value).lower())
    return _aimed_action(ActionKind.type, given, text=args.as_text(str(value)), replaces=True)


_PARSERS: dict[str, Callable[[Arguments], list[Action]]] = {
    "click": _parse_generic_click,
    "left_click": partial(_parse_click, "left", 1),
    "right_click": partial(_parse_click, "right", 1),
    "middle_click": partial(_parse_click, "middle", 1),
    "double_click": partial(_parse_click, "left", 2),
    "triple_click": partial(_parse_click, "left", 3),
    **dict.fromkeys(("mouse_move", "hover", "move"), partial(_aimed_action, ActionKind.move)),
    "left_mouse_down": partial(_aimed_action, ActionKind.mouse_down),
    "left_mouse_up": partial(_aimed_action, ActionKind.mouse_up),
    "left_click_drag": _parse_drag,
    "drag": _parse_drag_path,
    "scroll": _parse_scroll,
    "scroll_to": partial(_aimed_action, ActionKind.scroll),
    "type": lambda given: _aimed_action(ActionKind.type, given, text=args.as_text(given["text"])),
    "key": _parse_key,
    "keypress": lambda given: [
        Action(ActionKind.hotkey, keys=args.as_hotkey("+".join(given["keys"]).lower()))
    ],
    "hold_key": lambda given: args.with_keys_held(
        args.as_hotkey(given["text"]), args.wait_actions(given["duration"])
    ),
    "wait": lambda given: args.wait_actions(given.get("duration", 1)),
    "form_input": _parse_form_input,
    "file_upload": lambda given: _aimed_action(ActionKind.upload, given, text=args.as_lines(given["paths"])),
    "navigate": lambda given: [Action(ActionKind.navigate, text=args.as_text(given["url"]))],
    "new_tab": lambda _: [Action(ActionKind.tab, text="new")],
    "close_tab": lambda _: [Action(ActionKind.tab, text="close")],
    "switch_tab": lambda given: [Action(ActionKind.tab, text=args.as_text(given["tab_id"]))],
}
