"""BrowserGym's high-level actions, and `answer_dialog`, which it lacks. Parameters keep its names."""

from collections.abc import Callable
from functools import partial

from gaft.actions import Action, ActionKind
from gaft.languages.arguments import (
    as_element,
    as_key_combination,
    as_lines,
    as_mouse_button,
    as_number,
    as_point,
    as_text,
    scroll_actions,
    wait_actions,
    with_keys_held,
)


def _parse_click(clicks: int, bid: object, button: object = "left", modifiers: object = ()) -> list[Action]:
    click = Action(ActionKind.click, None, as_mouse_button(button), clicks, element=as_element(bid))
    return with_keys_held(
        tuple(key for name in as_lines(modifiers).split() for key in as_key_combination(name)), [click]
    )


def _parse_fill(bid: object, value: object, enable_autocomplete_menu: object = False) -> list[Action]:
    return [Action(ActionKind.type, text=as_text(value), element=as_element(bid), replaces=True)]


def _parse_select(bid: object, options: object) -> list[Action]:
    return [Action(ActionKind.select, text=as_lines(options), element=as_element(bid))]


def _parse_press(bid: object, key_comb: object) -> list[Action]:
    return [Action(ActionKind.hotkey, keys=as_key_combination(key_comb), element=as_element(bid))]


def _parse_drag(from_bid: object, to_bid: object) -> list[Action]:
    return [
        Action(ActionKind.move, element=as_element(from_bid)),
        Action(ActionKind.drag, element=as_element(to_bid)),
    ]


def _mouse_action(
    kind: ActionKind, clicks: int, x: object, y: object, button: object = "left"
) -> list[Action]:
    return [Action(kind, as_point(as_number(x), y), as_mouse_button(button), clicks)]


def _parse_mouse_drag(from_x: object, from_y: object, to_x: object, to_y: object) -> list[Action]:
    return [
        *_mouse_action(ActionKind.move, 1, from_x, from_y),
        *_mouse_action(ActionKind.drag, 1, to_x, to_y),
    ]


def _keyboard_action(kind: ActionKind, key: object) -> list[Action]:
    return [Action(kind, keys=as_key_combination(key))]


def _action_with_text(kind: ActionKind, words: object) -> list[Action]:
    return [Action(kind, text=as_text(words))]


def _parse_dialog_answer(accept: object, reply: object = "") -> list[Action]:
    return [Action(ActionKind.dialog, button="accept" if accept else "dismiss", text=as_text(reply))]


CALLS: dict[str, Callable[..., list[Action]]] = {
    "click": partial(_parse_click, 1),
    "dblclick": partial(_parse_click, 2),
    "fill": _parse_fill,
    "clear": lambda bid: _parse_fill(bid, ""),
    "select_option": _parse_select,
    "check": lambda bid: _parse_select(bid, "true"),
    "uncheck": lambda bid: _parse_select(bid, "false"),
    "hover": lambda bid: [Action(ActionKind.move, element=as_element(bid))],
    "focus": lambda bid: [Action(ActionKind.type, element=as_element(bid))],
    "press": _parse_press,
    "drag_and_drop": _parse_drag,
    "upload_file": lambda bid, file: [
        Action(ActionKind.upload, text=as_lines(file), element=as_element(bid))
    ],
    "scroll": lambda delta_x, delta_y: scroll_actions(delta_x, delta_y),  # noqa: PLW0108 - for the names
    "scroll_at": lambda x, y, dx, dy: scroll_actions(dx, dy, as_point(x, y)),
    "mouse_move": partial(_mouse_action, ActionKind.move, 1),
    "mouse_down": partial(_mouse_action, ActionKind.mouse_down, 1),
    "mouse_up": partial(_mouse_action, ActionKind.mouse_up, 1),
    "mouse_click": partial(_mouse_action, ActionKind.click, 1),
    "mouse_dblclick": partial(_mouse_action, ActionKind.click, 2),
    "mouse_drag_and_drop": _parse_mouse_drag,
    "mouse_upload_file": lambda x, y, file: [Action(ActionKind.upload, as_point(x, y), text=as_lines(file))],
    "keyboard_press": partial(_keyboard_action, ActionKind.hotkey),
    "keyboard_down": partial(_keyboard_action, ActionKind.key_down),
    "keyboard_up": partial(_keyboard_action, ActionKind.key_up),
    "keyboard_type": lambda text: _action_with_text(ActionKind.type, text),
    "keyboard_insert_text": lambda text: _action_with_text(ActionKind.type, text),
    "goto": lambda url: _action_with_text(ActionKind.navigate, url),
    "go_back": partial(_action_with_text, ActionKind.navigate, "back"),
    "go_forward": partial(_action_with_text, ActionKind.navigate, "forward"),
    "new_tab": partial(_action_with_text, ActionKind.tab, "new"),
    "tab_close": partial(_action_with_text, ActionKind.tab, "close"),
    "tab_focus": lambda index: _action_with_text(ActionKind.tab, str(int(as_number(index)))),
    "noop": lambda wait_ms=1000: wait_actions(as_number(wait_ms) / 1000),
    "send_msg_to_user": lambda text: _action_with_text(ActionKind.done, text),
    "report_infeasible": lambda reason: _action_with_text(ActionKind.fail, reason),
    "answer_dialog": _parse_dialog_answer,
}
