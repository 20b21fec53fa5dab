"""pyautogui's calls."""

from collections.abc import Callable
from functools import partial

from gaft.actions import Action, ActionKind
from gaft.languages.arguments import (
    MAX_SIZE,
    as_count,
    as_key_name,
    as_key_names,
    as_mouse_button,
    as_number,
    as_point,
    wait_actions,
)
from harvest_core.files import to_valid_utf8

# The builders keep pyautogui's parameter order, so Python binds the arguments; `*_` absorbs timings.


def _parse_click(
    x: object = None,
    y: object = None,
    clicks: object = 1,
    _interval: object = 0,
    button: object = "left",
    *_: object,
) -> list[Action]:
    return [Action(ActionKind.click, as_point(x, y), as_mouse_button(button), as_count(clicks))]


def _parse_multi_click(
    clicks: int,
    x: object = None,
    y: object = None,
    _interval: object = 0,
    button: object = "left",
    *_: object,
) -> list[Action]:
    return _parse_click(x, y, clicks, button=button)


def _parse_button_click(button: str, x: object = None, y: object = None, *_: object) -> list[Action]:
    return _parse_click(x, y, button=button)


def _parse_mouse_down_or_up(
    kind: ActionKind, x: object = None, y: object = None, button: object = "left", *_: object
) -> list[Action]:
    return [Action(kind, as_point(x, y), as_mouse_button(button))]


def _parse_absolute_move(
    kind: ActionKind,
    x: object,
    y: object = None,
    _duration: object = 0,
    _tween: object = None,
    button: object = "left",
) -> list[Action]:
    point = as_point(x, y)
    if point is None:
        raise ValueError("no destination")
    return [Action(kind, point, as_mouse_button(button))]


def _parse_relative_move(
    kind: ActionKind,
    xOffset: object = 0,  # noqa: N803
    yOffset: object = None,  # noqa: N803
    _duration: object = 0,
    _tween: object = None,
    button: object = "left",
) -> list[Action]:
    is_pair = isinstance(xOffset, list | tuple)
    offset = as_point(xOffset, yOffset) if is_pair else as_point(xOffset or 0, yOffset or 0)
    return [Action(kind, offset, as_mouse_button(button), relative=True)]


def _parse_scroll(horizontal: bool, clicks: object, x: object = None, y: object = None) -> list[Action]:
    return [Action(ActionKind.scroll, as_point(x, y), amount=int(as_number(clicks)), horizontal=horizontal)]


def _parse_write(message: object, *_: object) -> list[Action]:
    if not isinstance(message, str):
        return _parse_press(message)
    return [Action(ActionKind.type, text=to_valid_utf8(message))]


def _parse_press(keys: object, presses: object = 1, *_: object) -> list[Action]:
    once = [Action(ActionKind.hotkey, keys=(key,)) for key in as_key_names(keys)]
    if len(once) * as_count(presses) > MAX_SIZE:
        raise ValueError("too many presses")
    return once * as_count(presses)


def _parse_hotkey(*keys: object) -> list[Action]:
    chord = as_key_names(keys[0] if len(keys) == 1 else keys)
    if not chord:
        raise ValueError("no keys")
    return [Action(ActionKind.hotkey, keys=chord)]


def _parse_key_down_or_up(kind: ActionKind, key: object) -> list[Action]:
    return [Action(kind, keys=(as_key_name(key),))]


COSMETIC_KEYWORDS = frozenset({"duration", "interval", "tween", "logScreenshot", "_pause"})

CALLS: dict[str, Callable[..., list[Action]]] = {
    "pyautogui.click": _parse_click,
    "pyautogui.doubleClick": partial(_parse_multi_click, 2),
    "pyautogui.tripleClick": partial(_parse_multi_click, 3),
    "pyautogui.leftClick": partial(_parse_button_click, "left"),
    "pyautogui.middleClick": partial(_parse_button_click, "middle"),
    "pyautogui.rightClick": partial(_parse_button_click, "right"),
    "pyautogui.mouseDown": partial(_parse_mouse_down_or_up, ActionKind.mouse_down),
    "pyautogui.mouseUp": partial(_parse_mouse_down_or_up, ActionKind.mouse_up),
    "pyautogui.moveTo": partial(_parse_absolute_move, ActionKind.move),
    "pyautogui.dragTo": partial(_parse_absolute_move, ActionKind.drag),
    "pyautogui.move": partial(_parse_relative_move, ActionKind.move),
    "pyautogui.moveRel": partial(_parse_relative_move, ActionKind.move),
    "pyautogui.drag": partial(_parse_relative_move, ActionKind.drag),
    "pyautogui.dragRel": partial(_parse_relative_move, ActionKind.drag),
    "pyautogui.scroll": partial(_parse_scroll, False),
    "pyautogui.vscroll": partial(_parse_scroll, False),
    "pyautogui.hscroll": partial(_parse_scroll, True),
    "pyautogui.write": _parse_write,
    "pyautogui.typewrite": _parse_write,
    "pyautogui.press": _parse_press,
    "pyautogui.hotkey": _parse_hotkey,
    "pyautogui.keyDown": partial(_parse_key_down_or_up, ActionKind.key_down),
    "pyautogui.keyUp": partial(_parse_key_down_or_up, ActionKind.key_up),
    "pyautogui.sleep": wait_actions,
    "time.sleep": wait_actions,
}
