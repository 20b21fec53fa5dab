"""Rewrites actions that runners log as objects into pyautogui source."""

from collections.abc import Mapping

from gaft.readers.files import logged_text

_WORDS = ("DONE", "FAIL", "WAIT")
# OSWorld's computer_13 space: the function, and the parameters that it takes by keyword.
_FUNCTIONS = {
    "MOVE_TO": "moveTo",
    "CLICK": "click",
    "RIGHT_CLICK": "rightClick",
    "DOUBLE_CLICK": "doubleClick",
    "DRAG_TO": "dragTo",
    "MOUSE_DOWN": "mouseDown",
    "MOUSE_UP": "mouseUp",
}
_KEYWORDS = {"x": "x", "y": "y", "button": "button", "num_clicks": "clicks"}
_KEYBOARD = {
    "TYPING": ("write", "text"),
    "PRESS": ("press", "key"),
    "KEY_DOWN": ("keyDown", "key"),
    "KEY_UP": ("keyUp", "key"),
    "HOTKEY": ("hotkey", "keys"),
}


def action_to_source(action: object) -> str:
    """Return a logged action as source. An object of unknown form becomes JSON, which parses as `code`."""
    if isinstance(action, list):
        return "\n".join(
            action_to_source(item) if isinstance(item, dict) else logged_text(item) for item in action
        )
    if not isinstance(action, dict):
        return logged_text(action)
    kind = logged_text(action.get("action_type")).upper()
    if kind in _WORDS:
        return kind
    # Anthropic's `input` is on the model's scale; `command` is what ran.
    for key in ("command", "action"):
        if isinstance(action.get(key), str):
            return logged_text(action[key])
    parameters = action.get("parameters")
    return _computer_13_to_pyautogui(
        kind, parameters if isinstance(parameters, dict) else action
    ) or logged_text(action)


def _computer_13_to_pyautogui(kind: str, given: Mapping[str, object]) -> str | None:
    if kind in _FUNCTIONS:
        arguments = ", ".join(f"{ours}={given[key]!r}" for key, ours in _KEYWORDS.items() if key in given)
        return f"pyautogui.{_FUNCTIONS[kind]}({arguments})"
    if kind in _KEYBOARD:
        function, key = _KEYBOARD[kind]
        return f"pyautogui.{function}({given.get(key)!r})"
    if kind == "SCROLL":
        axes = {"dx": "hscroll", "dy": "vscroll"}
        return "\n".join(f"pyautogui.{name}({given[key]!r})" for key, name in axes.items() if given.get(key))
    return None
