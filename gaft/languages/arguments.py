"""Converts an action's arguments. Each function raises TypeError or ValueError on a bad one."""

import re
from dataclasses import replace

from gaft.actions import PIXELS_PER_CLICK, Action, ActionKind, Point
from harvest_core.files import to_valid_utf8

# A larger count of clicks or presses is a mistake, and expanding it could exhaust memory.
MAX_COUNT = 1000
# The limit on one source's actions, keys and typed characters together.
MAX_SIZE = 200_000
# Any point up to here is merely off the screen. Far beyond it, the distance between two overflows.
MAX_NUMBER = 1e100

# The web's and X11's names of keys, where they differ from pyautogui's by more than case and underscores.
_KEY_NAMES = {
    **dict.fromkeys(("control", "controlormeta", "controlleft", "controll"), "ctrl"),
    **dict.fromkeys(("meta", "cmd", "super"), "command"),
    **{f"arrow{way}": way for way in ("up", "down", "left", "right")},
    **dict.fromkeys(("return", "kpenter"), "enter"),
    "next": "pagedown",
    "prior": "pageup",
    "minus": "-",
    "plus": "+",
    "equal": "=",
    "period": ".",
    "comma": ",",
    "slash": "/",
}


def as_number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) <= MAX_NUMBER:
        raise TypeError("expected a number in range")
    return float(value)


def as_count(value: object) -> int:
    if not 1 <= (times := int(as_number(value))) <= MAX_COUNT:
        raise ValueError("count out of range")
    return times


def as_point(x: object, y: object) -> Point | None:
    if isinstance(x, list | tuple) and y is None:
        x, y = x
    if x is None and y is None:
        return None
    return Point(int(as_number(x)), int(as_number(y)))


def as_mouse_button(value: object) -> str:
    name = str(value).lower()
    name = {"primary": "left", "secondary": "right"}.get(name, name)
    if name not in ("left", "middle", "right"):
        raise ValueError("unknown button")
    return name


def as_key_names(value: object) -> tuple[str, ...]:
    return tuple(map(as_key_name, value)) if isinstance(value, list | tuple) else (as_key_name(value),)


def as_key_name(value: object) -> str:
    if not 0 < len(key := as_text(value)) <= MAX_COUNT:
        raise TypeError("expected a key name")
    # Case matters for a character ("A" is shifted) but not for a name ("Enter").
    return key.lower() if len(key) > 1 else key


def as_text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("expected text")
    return to_valid_utf8(value)


def as_lines(value: object) -> str:
    """Return a text, or a list of texts joined with one on each line."""
    return "\n".join(map(as_text, value)) if isinstance(value, list | tuple) else as_text(value)


def as_hotkey(value: object) -> tuple[str, ...]:
    """Read keys that are pressed together, as in Control+Shift+T, into pyautogui's names."""
    keys = as_key_names(re.split(r"(?<=[^+])\+", as_text(value)))
    plain = (re.sub(r"^(key|digit)(?=.$)|(?<=.)_", "", key) for key in keys)
    return tuple(_KEY_NAMES.get(key, key) for key in plain)


def with_keys_held(keys: tuple[str, ...], actions: list[Action]) -> list[Action]:
    """Return the actions between a press and a release of the keys."""
    if not keys:
        return actions
    return [Action(ActionKind.key_down, keys=keys), *actions, Action(ActionKind.key_up, keys=keys)]


def scroll_actions(right: object, down: object, point: Point | None) -> list[Action]:
    """Return the actions that scroll by a distance in pixels."""
    scroll = Action(ActionKind.scroll, point)
    actions = []
    for horizontal, pixels in ((True, round(as_number(right))), (False, -round(as_number(down)))):
        if pixels:
            clicks = round(pixels / PIXELS_PER_CLICK) or (1 if pixels > 0 else -1)
            actions.append(replace(scroll, amount=clicks, horizontal=horizontal, pixels=pixels))
    return actions or [scroll]


def wait_actions(seconds: object) -> list[Action]:
    if as_number(seconds) < 0:
        raise ValueError("negative duration")
    return [Action(ActionKind.wait, seconds=as_number(seconds))]
