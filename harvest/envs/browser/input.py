"""Turns typed actions into real mouse and keyboard events."""

import time
from typing import TYPE_CHECKING, Literal

from gaft.actions import Action, ActionKind, Point

if TYPE_CHECKING:
    from playwright.sync_api import Page

WAIT_SECONDS = 0.3
MAX_WAIT_SECONDS = 5.0
PIXELS_PER_SCROLL_CLICK = 40
MAX_ACTIONS = 200
MAX_CHARS = 2000
MAX_CLICKS = 10
MAX_KEYS_HELD = 10
# Far off any page. Chromium never answers an event whose position overflows a 32-bit float.
MAX_PIXELS = 10**6

WEB_KINDS = (ActionKind.select, ActionKind.upload, ActionKind.navigate, ActionKind.tab, ActionKind.dialog)

Button = Literal["left", "right", "middle"]
BUTTONS: dict[str, Button] = {"left": "left", "primary": "left", "right": "right", "middle": "middle"}
KEYS = {
    **{name.lower(): name for name in ("Enter", "Tab", "Space", "Backspace", "Delete", "Escape", "Insert")},
    **{name.lower(): name for name in ("Home", "End", "PageUp", "PageDown", "Shift", "Alt")},
    **{way: f"Arrow{way.title()}" for way in ("up", "down", "left", "right")},
    **{f"f{number}": f"F{number}" for number in range(1, 13)},
    **dict.fromkeys(("ctrl", "ctrlleft", "command"), "ControlOrMeta"),
    "return": "Enter",
    "\n": "Enter",
    "esc": "Escape",
    "del": "Delete",
    "shiftleft": "Shift",
}


def refusal_reason(actions: tuple[Action, ...]) -> str | None:
    """Return why the browser cannot do these actions, if so. Ask first, so that none is half done."""
    if len(actions) > MAX_ACTIONS or sum(len(action.text) for action in actions) > MAX_CHARS:
        return f"One step holds at most {MAX_ACTIONS} actions and {MAX_CHARS} characters."
    if sum(action.seconds for action in actions) > MAX_WAIT_SECONDS:
        return f"One step waits at most {MAX_WAIT_SECONDS:g} seconds."
    for action in actions:
        if action.kind is ActionKind.code:
            return f"The browser runs only pyautogui calls with literal arguments, not: {action.text[:200]}"
        if action.element is not None or action.kind in WEB_KINDS:
            return "MiniWoB++ takes only the mouse and the keyboard, as pyautogui calls."
        if action.button not in BUTTONS or not 0 <= action.clicks <= MAX_CLICKS:
            return f"Cannot click the {action.button!r} button {action.clicks} times."
        if len(action.keys) > MAX_KEYS_HELD:
            return f"A hotkey holds at most {MAX_KEYS_HELD} keys."
        if unknown := [key for key in action.keys if _playwright_key(key) is None]:
            return f"Unknown key {unknown[0]!r}."
    return None


def _playwright_key(name: str) -> str | None:
    return KEYS.get(name.lower(), name if len(name) == 1 and " " <= name <= "~" else None)


def _clamp_pixels(pixels: int) -> int:
    return max(-MAX_PIXELS, min(pixels, MAX_PIXELS))


def turn_mouse_wheel(page: "Page", pixels: int, horizontal: bool) -> None:
    page.mouse.wheel(*((_clamp_pixels(pixels), 0) if horizontal else (0, -_clamp_pixels(pixels))))


class InputDevices:
    def __init__(self, page: "Page") -> None:
        self._page = page
        self._pointer = Point(0, 0)
        self.outlives_reload = False
        """Whether they left state that a reload keeps: a key that is held down, or the clipboard."""

    def perform(self, action: Action) -> None:
        mouse, keyboard = self._page.mouse, self._page.keyboard
        button, keys = BUTTONS[action.button], [_playwright_key(key) or key for key in action.keys]
        origin = self._pointer if action.relative or action.point is None else Point(0, 0)
        offset = action.point or Point(0, 0)
        target = Point(_clamp_pixels(origin.x + offset.x), _clamp_pixels(origin.y + offset.y))
        match action.kind:
            case ActionKind.click:
                mouse.click(target.x, target.y, button=button, click_count=action.clicks)
            case ActionKind.move:
                mouse.move(target.x, target.y)
            case ActionKind.drag:
                mouse.down(button=button)
                mouse.move(target.x, target.y, steps=5)
                mouse.up(button=button)
            case ActionKind.mouse_down | ActionKind.mouse_up:
                mouse.move(target.x, target.y)
                (mouse.down if action.kind is ActionKind.mouse_down else mouse.up)(button=button)
                self.outlives_reload = True
            case ActionKind.scroll:
                mouse.move(target.x, target.y)
                turn_mouse_wheel(self._page, action.amount * PIXELS_PER_SCROLL_CLICK, action.horizontal)
                self._page.evaluate("new Promise(r => requestAnimationFrame(() => requestAnimationFrame(r)))")
            case ActionKind.type:
                keyboard.type(action.text)
            case ActionKind.hotkey if keys:
                keyboard.press("+".join(keys))
                self.outlives_reload |= len(keys) > 1 and keys[-1].lower() in ("c", "x", "insert", "delete")
            case ActionKind.key_down | ActionKind.key_up:
                for key in keys:
                    (keyboard.down if action.kind is ActionKind.key_down else keyboard.up)(key)
                self.outlives_reload = True
            case ActionKind.wait:
                time.sleep(max(action.seconds, 0) or WAIT_SECONDS)
        self._pointer = target
