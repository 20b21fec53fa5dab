"""pyautogui's calls."""

from collections.abc import Callable
from functools import partial

from gaft.actions import MAX_SIZE, Action, ActionKind, whole_characters
from gaft.languages.arguments import count, key_name, key_names, mouse_button, number, position, wait

# The builders keep pyautogui's parameter order, so Python binds the arguments; `*_` absorbs timings.


def _click(
    x: object = None,
    y: object = None,
    clicks: object = 1,
    _interval: object = 0,
    button: object = "left",
    *_: object,
) -> list[Action]:
    return [Action(ActionKind.click, position(x, y), mouse_button(button), count(clicks))]


def _multi_click(
    clicks: int,
    x: object = None,
    y: object = None,
    _interval: object = 0,
    button: object = "left",
    *_: object,
) -> list[Action]:
    return _click(x, y, clicks, button=button)


def _button_click(button: str, x: object = None, y: object = None, *_: object) -> list[Action]:
    return _click(x, y, button=button)


def _button_edge(
    kind: ActionKind, x: object = None, y: object = None, button: object = "left", *_: object
) -> list[Action]:
    return [Action(kind, position(x, y), mouse_button(button))]


def _travel_to(
    kind: ActionKind,
    x: object,
    y: object = None,
    _duration: object = 0,
    _tween: object = None,
    button: object = "left",
) -> list[Action]:
    point = position(x, y)
    if point is None:
        raise ValueError("no destination")
    return [Action(kind, point, mouse_button(button))]


def _travel_by(
    kind: ActionKind,
    xOffset: object = 0,  # noqa: N803
    yOffset: object = None,  # noqa: N803
    _duration: object = 0,
    _tween: object = None,
    button: object = "left",
) -> list[Action]:
    is_pair = isinstance(xOffset, list | tuple)
    offset = position(xOffset, yOffset) if is_pair else position(xOffset or 0, yOffset or 0)
    return [Action(kind, offset, mouse_button(button), relative=True)]


def _scroll(horizontal: bool, clicks: object, x: object = None, y: object = None) -> list[Action]:
    return [Action(ActionKind.scroll, position(x, y), amount=int(number(clicks)), horizontal=horizontal)]


def _write(message: object, *_: object) -> list[Action]:
    if not isinstance(message, str):
        return _press(message)
    return [Action(ActionKind.type, text=whole_characters(message))]


def _press(keys: object, presses: object = 1, *_: object) -> list[Action]:
    once = [Action(ActionKind.hotkey, keys=(key,)) for key in key_names(keys)]
    if len(once) * count(presses) > MAX_SIZE:
        raise ValueError("too many presses")
    return once * count(presses)


def _hotkey(*keys: object) -> list[Action]:
    chord = key_names(keys[0] if len(keys) == 1 else keys)
    if not chord:
        raise ValueError("no keys")
    return [Action(ActionKind.hotkey, keys=chord)]


def _key_edge(kind: ActionKind, key: object) -> list[Action]:
    return [Action(kind, keys=(key_name(key),))]


COSMETIC_KEYWORDS = frozenset({"duration", "interval", "tween", "logScreenshot", "_pause"})

CALLS: dict[str, Callable[..., list[Action]]] = {
    "pyautogui.click": _click,
    "pyautogui.doubleClick": partial(_multi_click, 2),
    "pyautogui.tripleClick": partial(_multi_click, 3),
    "pyautogui.leftClick": partial(_button_click, "left"),
    "pyautogui.middleClick": partial(_button_click, "middle"),
    "pyautogui.rightClick": partial(_button_click, "right"),
    "pyautogui.mouseDown": partial(_button_edge, ActionKind.mouse_down),
    "pyautogui.mouseUp": partial(_button_edge, ActionKind.mouse_up),
    "pyautogui.moveTo": partial(_travel_to, ActionKind.move),
    "pyautogui.dragTo": partial(_travel_to, ActionKind.drag),
    "pyautogui.move": partial(_travel_by, ActionKind.move),
    "pyautogui.moveRel": partial(_travel_by, ActionKind.move),
    "pyautogui.drag": partial(_travel_by, ActionKind.drag),
    "pyautogui.dragRel": partial(_travel_by, ActionKind.drag),
    "pyautogui.scroll": partial(_scroll, False),
    "pyautogui.vscroll": partial(_scroll, False),
    "pyautogui.hscroll": partial(_scroll, True),
    "pyautogui.write": _write,
    "pyautogui.typewrite": _write,
    "pyautogui.press": _press,
    "pyautogui.hotkey": _hotkey,
    "pyautogui.keyDown": partial(_key_edge, ActionKind.key_down),
    "pyautogui.keyUp": partial(_key_edge, ActionKind.key_up),
    "pyautogui.sleep": wait,
    "time.sleep": wait,
}
