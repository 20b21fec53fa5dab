"""BrowserGym's high-level actions, and `answer_dialog`, which it lacks. Parameters keep its names."""

from collections.abc import Callable
from functools import partial

from gaft.actions import Action, ActionKind
from gaft.languages.arguments import (
    chord,
    element,
    holding,
    lines,
    mouse_button,
    number,
    position,
    scroll_by,
    text,
    wait,
)


def _click(clicks: int, bid: object, button: object = "left", modifiers: object = ()) -> list[Action]:
    click = Action(ActionKind.click, None, mouse_button(button), clicks, element=element(bid))
    return holding(tuple(key for name in lines(modifiers).split() for key in chord(name)), [click])


def _fill(bid: object, value: object, enable_autocomplete_menu: object = False) -> list[Action]:
    return [Action(ActionKind.type, text=text(value), element=element(bid), replaces=True)]


def _select(bid: object, options: object) -> list[Action]:
    return [Action(ActionKind.select, text=lines(options), element=element(bid))]


def _press(bid: object, key_comb: object) -> list[Action]:
    return [Action(ActionKind.hotkey, keys=chord(key_comb), element=element(bid))]


def _drag(from_bid: object, to_bid: object) -> list[Action]:
    return [
        Action(ActionKind.move, element=element(from_bid)),
        Action(ActionKind.drag, element=element(to_bid)),
    ]


def _mouse(kind: ActionKind, clicks: int, x: object, y: object, button: object = "left") -> list[Action]:
    return [Action(kind, position(number(x), y), mouse_button(button), clicks)]


def _mouse_drag(from_x: object, from_y: object, to_x: object, to_y: object) -> list[Action]:
    return [*_mouse(ActionKind.move, 1, from_x, from_y), *_mouse(ActionKind.drag, 1, to_x, to_y)]


def _keys(kind: ActionKind, key: object) -> list[Action]:
    return [Action(kind, keys=chord(key))]


def _saying(kind: ActionKind, words: object) -> list[Action]:
    return [Action(kind, text=text(words))]


def _dialog(accept: object, reply: object = "") -> list[Action]:
    return [Action(ActionKind.dialog, button="accept" if accept else "dismiss", text=text(reply))]


CALLS: dict[str, Callable[..., list[Action]]] = {
    "click": partial(_click, 1),
    "dblclick": partial(_click, 2),
    "fill": _fill,
    "clear": lambda bid: _fill(bid, ""),
    "select_option": _select,
    "check": lambda bid: _select(bid, "true"),
    "uncheck": lambda bid: _select(bid, "false"),
    "hover": lambda bid: [Action(ActionKind.move, element=element(bid))],
    "focus": lambda bid: [Action(ActionKind.type, element=element(bid))],
    "press": _press,
    "drag_and_drop": _drag,
    "upload_file": lambda bid, file: [Action(ActionKind.upload, text=lines(file), element=element(bid))],
    "scroll": lambda delta_x, delta_y: scroll_by(delta_x, delta_y),  # noqa: PLW0108 - for the names
    "scroll_at": lambda x, y, dx, dy: scroll_by(dx, dy, position(x, y)),
    "mouse_move": partial(_mouse, ActionKind.move, 1),
    "mouse_down": partial(_mouse, ActionKind.mouse_down, 1),
    "mouse_up": partial(_mouse, ActionKind.mouse_up, 1),
    "mouse_click": partial(_mouse, ActionKind.click, 1),
    "mouse_dblclick": partial(_mouse, ActionKind.click, 2),
    "mouse_drag_and_drop": _mouse_drag,
    "mouse_upload_file": lambda x, y, file: [Action(ActionKind.upload, position(x, y), text=lines(file))],
    "keyboard_press": partial(_keys, ActionKind.hotkey),
    "keyboard_down": partial(_keys, ActionKind.key_down),
    "keyboard_up": partial(_keys, ActionKind.key_up),
    "keyboard_type": lambda text: _saying(ActionKind.type, text),
    "keyboard_insert_text": lambda text: _saying(ActionKind.type, text),
    "goto": lambda url: _saying(ActionKind.navigate, url),
    "go_back": partial(_saying, ActionKind.navigate, "back"),
    "go_forward": partial(_saying, ActionKind.navigate, "forward"),
    "new_tab": partial(_saying, ActionKind.tab, "new"),
    "tab_close": partial(_saying, ActionKind.tab, "close"),
    "tab_focus": lambda index: _saying(ActionKind.tab, str(int(number(index)))),
    "noop": lambda wait_ms=1000: wait(number(wait_ms) / 1000),
    "send_msg_to_user": lambda text: _saying(ActionKind.done, text),
    "report_infeasible": lambda reason: _saying(ActionKind.fail, reason),
    "answer_dialog": _dialog,
}
