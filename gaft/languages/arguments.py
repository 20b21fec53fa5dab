"""Check the arguments of an action. Each function raises TypeError or ValueError on a bad one."""

import re

from gaft.actions import (
    MAX_COUNT,
    MAX_NUMBER,
    PIXELS_PER_CLICK,
    Action,
    ActionKind,
    ElementRef,
    Point,
    whole_characters,
)

# The web's and X11's names of keys, where they differ from pyautogui's by more than case and underscores.
_KEY_NAMES = {
    **dict.fromkeys(("control", "controlormeta", "controlleft", "controll"), "ctrl"),
    **dict.fromkeys(("meta", "cmd", "super"), "command"),
    **{f"arrow{way}": way for way in ("up", "down", "left", "right")},
    "return": "enter",
    "kpenter": "enter",
    "next": "pagedown",
    "prior": "pageup",
    "minus": "-",
    "plus": "+",
    "equal": "=",
    "period": ".",
    "comma": ",",
    "slash": "/",
}


def number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) <= MAX_NUMBER:
        raise TypeError("expected a number in range")
    return float(value)


def count(value: object) -> int:
    if not 1 <= (times := int(number(value))) <= MAX_COUNT:
        raise ValueError("count out of range")
    return times


def position(x: object, y: object) -> Point | None:
    if isinstance(x, list | tuple) and y is None:
        x, y = x
    if x is None and y is None:
        return None
    return Point(int(number(x)), int(number(y)))


def mouse_button(value: object) -> str:
    name = str(value).lower()
    name = {"primary": "left", "secondary": "right"}.get(name, name)
    if name not in ("left", "middle", "right"):
        raise ValueError("unknown button")
    return name


def key_name(value: object) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= MAX_COUNT:
        raise TypeError("expected a key name")
    # Case matters for a character ("A" is shifted) but not for a name ("Enter").
    key = whole_characters(value)
    return key.lower() if len(key) > 1 else key


def key_names(value: object) -> tuple[str, ...]:
    return tuple(map(key_name, value)) if isinstance(value, list | tuple) else (key_name(value),)


def text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("expected text")
    return whole_characters(value)


def lines(value: object) -> str:
    """One text, or a list of them with one on each line."""
    return "\n".join(map(text, value)) if isinstance(value, list | tuple) else text(value)


def element(value: object) -> ElementRef:
    return ElementRef(text(value))


def chord(value: object) -> tuple[str, ...]:
    """Read keys that are pressed together, as in Control+Shift+T, into pyautogui's names."""
    keys = key_names(re.split(r"(?<=[^+])\+", text(value)))
    plain = (re.sub(r"^(key|digit)(?=.$)|(?<=.)_", "", key) for key in keys)
    return tuple(_KEY_NAMES.get(key, key) for key in plain)


def holding(keys: tuple[str, ...], actions: list[Action]) -> list[Action]:
    """The actions, with keys held down around them."""
    if not keys:
        return actions
    return [Action(ActionKind.key_down, keys=keys), *actions, Action(ActionKind.key_up, keys=keys)]


def scroll_by(right: object, down: object, point: Point | None = None) -> list[Action]:
    """Scroll by a distance in pixels."""
    return [
        Action(
            ActionKind.scroll,
            point,
            amount=round(pixels / PIXELS_PER_CLICK) or (1 if pixels > 0 else -1),
            horizontal=horizontal,
            pixels=pixels,
        )
        for horizontal, pixels in ((True, round(number(right))), (False, -round(number(down))))
        if pixels
    ] or [Action(ActionKind.scroll, point)]


def wait(seconds: object) -> list[Action]:
    if number(seconds) < 0:
        raise ValueError("negative duration")
    return [Action(ActionKind.wait, seconds=number(seconds))]
