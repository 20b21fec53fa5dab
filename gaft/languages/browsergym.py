"""BrowserGym's high-level actions, and `answer_dialog`, which it lacks. Parameters keep its names."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gaft.actions import Action, ActionKind, ElementRef
from gaft.languages import arguments as args


def _element_action(kind: ActionKind, bid: object, **fields: Any) -> list[Action]:
    return [Action(kind, element=ElementRef(args.as_text(bid)), **fields)]


def _parse_click(clicks: int, bid: object, button: object = "left", modifiers: object = ()) -> list[Action]:
    click = _element_action(ActionKind.click, bid, button=args.as_mouse_button(button), clicks=clicks)
    held = tuple(key for name in args.as_lines(modifiers).split() for key in args.as_hotkey(name))
    return args.with_keys_held(held, click)


def _parse_fill(bid: object, value: object, enable_autocomplete_menu: object = False) -> list[Action]:
    return _element_action(ActionKind.type, bid, text=args.as_text(value), replaces=True)


def _parse_drag(from_bid: object, to_bid: object) -> list[Action]:
    return _element_action(ActionKind.move, from_bid) + _element_action(ActionKind.drag, to_bid)


def _mouse_action(
    kind: ActionKind, clicks: int, x: object, y: object, button: object = "left"
) -> list[Action]:
    return [Action(kind, args.as_point(args.as_number(x), y), args.as_mouse_button(button), clicks)]


def _parse_mouse_drag(from_x: object, from_y: object, to_x: object, to_y: object) -> list[Action]:
    return _mouse_action(ActionKind.move, 1, from_x, from_y) + _mouse_action(ActionKind.drag, 1, to_x, to_y)


def _action_with_text(kind: ActionKind, words: object) -> list[Action]:
    return [Action(kind, text=args.as_text(words))]


def _parse_dialog_answer(accept: object, reply: object = "") -> list[Action]:
    return [Action(ActionKind.dialog, button="accept" if accept else "dismiss", text=args.as_text(reply))]


CALLS: dict[str, Callable[..., list[Action]]] = {
    "click": partial(_parse_click, 1),
    "dblclick": partial(_parse_click, 2),
    "fill": _parse_fill,
    "clear": lambda bid: _parse_fill(bid, ""),
    "select_option": lambda bid, options: _element_action(
        ActionKind.select, bid, text=args.as_lines(options)
    ),
    "check": lambda bid: _element_action(ActionKind.select, bid, text="true"),
    "uncheck": lambda bid: _element_action(ActionKind.select, bid, text="false"),
    "hover": lambda bid: _element_action(ActionKind.move, bid),
    "focus": lambda bid: _element_action(ActionKind.type, bid),
    "press": lambda bid, key_comb: _element_action(ActionKind.hotkey, bid, keys=args.as_hotkey(key_comb)),
    "drag_and_drop": _parse_drag,
    "upload_file": lambda bid, file: _element_action(ActionKind.upload, bid, text=args.as_lines(file)),
    "scroll": lambda delta_x, delta_y: args.scroll_actions(delta_x, delta_y, None),
    "scroll_at": lambda x, y, dx, dy: args.scroll_actions(dx, dy, args.as_point(x, y)),
    "mouse_move": partial(_mouse_action, ActionKind.move, 1),
    "mouse_down": partial(_mouse_action, ActionKind.mouse_down, 1),
    "mouse_up": partial(_mouse_action, ActionKind.mouse_up, 1),
    "mouse_click": partial(_mouse_action, ActionKind.click, 1),
    "mouse_dblclick": partial(_mouse_action, ActionKind.click, 2),
    "mouse_drag_and_drop": _parse_mouse_drag,
    "mouse_upload_file": lambda x, y, file: [
        Action(ActionKind.upload, args.as_point(x, y), text=args.as_lines(file))
    ],
    "keyboard_press": lambda key: [Action(ActionKind.hotkey, keys=args.as_hotkey(key))],
    "keyboard_down": lambda key: [Action(ActionKind.key_down, keys=args.as_hotkey(key))],
    "keyboard_up": lambda key: [Action(ActionKind.key_up, keys=args.as_hotkey(key))],
    "keyboard_type": lambda text: _action_with_text(ActionKind.type, text),
    "keyboard_insert_text": lambda text: _action_with_text(ActionKind.type, text),
    "goto": lambda url: _action_with_text(ActionKind.navigate, url),
    "go_back": partial(_action_with_text, ActionKind.navigate, "back"),
    "go_forward": partial(_action_with_text, ActionKind.navigate, "forward"),
    "new_tab": partial(_action_with_text, ActionKind.tab, "new"),
    "tab_close": partial(_action_with_text, ActionKind.tab, "close"),
    "tab_focus": lambda index: _action_with_text(ActionKind.tab, str(int(args.as_number(index)))),
    "noop": lambda wait_ms=1000: args.wait_actions(args.as_number(wait_ms) / 1000),
    "send_msg_to_user": lambda text: _action_with_text(ActionKind.done, text),
    "report_infeasible": lambda reason: _action_with_text(ActionKind.fail, reason),
    "answer_dialog": _parse_dialog_answer,
}
