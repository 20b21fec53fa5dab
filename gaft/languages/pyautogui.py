"""pyautogui's calls."""

from collections.abc import Callable
from functools import partial

from gaft.actions import Action, ActionKind
from gaft.languages import arguments as args

# The parsers keep pyautogui's parameter order, so Python binds the arguments; `*_` absorbs timings.


def _click_action(x: object, y: object, button: object, clicks: object = 1) -> list[Action]:
    point = args.as_point(x, y)
    return [Action(ActionKind.click, point, args.as_mouse_button(button), args.as_count(clicks))]


def _parse_mouse_down_or_up(
    kind: ActionKind, x: object = None, y: object = None, button: object = "left", *_: object
) -> list[Action]:
    return [Action(kind, args.as_point(x, y), args.as_mouse_button(button))]


def _parse_absolute_move(
    kind: ActionKind,
    x: object,
    y: object = None,
    _duration: object = 0,
    _tween: object = None,
    button: object = "left",
) -> list[Action]:
    if (point := args.as_point(x, y)) is None:
        raise ValueError("no destination")
    return [Action(kind, point, args.as_mouse_button(button))]


def _parse_relative_move(
    kind: ActionKind,
    xOffset: object = 0,  # noqa: N803
    yOffset: object = None,  # noqa: N803
    _duration: object = 0,
    _tween: object = None,
    button: object = "left",
) -> list[Action]:
    is_pair = isinstance(xOffset, list | tuple)
    offset = args.as_point(xOffset, yOffset) if is_pair else args.as_point(xOffset or 0, yOffset or 0)
    return [Action(kind, offset, args.as_mouse_button(button), relative=True)]


def _parse_scroll(horizontal: bool, clicks: object, x: object = None, y: object = None) -> list[Action]:
    amount = int(args.as_number(clicks))
    return [Action(ActionKind.scroll, args.as_point(x, y), amount=amount, horizontal=horizontal)]


def _parse_write(message: object, *_: object) -> list[Action]:
    if not isinstance(message, str):
        return _parse_press(message)
    return [Action(ActionKind.type, text=args.as_text(message))]


def _parse_press(keys: object, presses: object = 1, *_: object) -> list[Action]:
    once = [Action(ActionKind.hotkey, keys=(key,)) for key in args.as_key_names(keys)]
    if len(once) * args.as_count(presses) > args.MAX_SIZE:
        raise ValueError("too many presses")
    return once * args.as_count(presses)


def _parse_hotkey(*keys: object) -> list[Action]:
    if not (chord := args.as_key_names(keys[0] if len(keys) == 1 else keys)):
        raise ValueError("no keys")
    return [Action(ActionKind.hotkey, keys=chord)]


COSMETIC_KEYWORDS = frozenset({"duration", "interval", "tween", "logScreenshot", "_pause"})

_FUNCTIONS: dict[str, Callable[..., list[Action]]] = {
    "click": lambda x=None, y=None, clicks=1, _interval=0, button="left", *_: _click_action(
        x, y, button, clicks
    ),
    "doubleClick": lambda x=None, y=None, _interval=0, button="left", *_: _click_action(x, y, button, 2),
    "tripleClick": lambda x=None, y=None, _interval=0, button="left", *_: _click_action(x, y, button, 3),
    "leftClick": lambda x=None, y=None, *_: _click_action(x, y, "left"),
    "middleClick": lambda x=None, y=None, *_: _click_action(x, y, "middle"),
    "rightClick": lambda x=None, y=None, *_: _click_action(x, y, "right"),
    "mouseDown": partial(_parse_mouse_down_or_up, ActionKind.mouse_down),
    "mouseUp": partial(_parse_mouse_down_or_up, ActionKind.mouse_up),
    "moveTo": partial(_parse_absolute_move, ActionKind.move),
    "dragTo": partial(_parse_absolute_move, ActionKind.drag),
    **dict.fromkeys(("move", "moveRel"), partial(_parse_relative_move, ActionKind.move)),
    **dict.fromkeys(("drag", "dragRel"), partial(_parse_relative_move, ActionKind.drag)),
    **dict.fromkeys(("scroll", "vscroll"), partial(_parse_scroll, False)),
    "hscroll": partial(_parse_scroll, True),
    **dict.fromkeys(("write", "typewrite"), _parse_write),
    "press": _parse_press,
    "hotkey": _parse_hotkey,
    "keyDown": lambda key: [Action(ActionKind.key_down, keys=(args.as_key_name(key),))],
    "keyUp": lambda key: [Action(ActionKind.key_up, keys=(args.as_key_name(key),))],
    "sleep": args.wait_actions,
}
CALLS = {f"pyautogui.{name}": parse for name, parse in _FUNCTIONS.items()} | {"time.sleep": args.wait_actions}
