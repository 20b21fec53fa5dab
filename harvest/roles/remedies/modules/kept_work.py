"""Asks the model once more before an action that would take back what it has done."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

Predict = Callable[..., tuple[str, list[str]]]
Step = tuple[str, "dict[str, Any] | None", int]
"""The code that was sent, the element that it acted on, and a hash of the screen."""
NOTICE = (
    "\n\nYour last action was not carried out, because it would {effect}. If that part of the task is "
    "done, leave it, and go on or finish. If it is wrong, send the action again."
)
AT_POINT = re.compile(r"pyautogui\.click\((?:x=)?(-?[\d.]+),\s*(?:y=)?(-?[\d.]+)")
AT_ID = re.compile(r"(?<![\w.])(?:click|fill|select_option|clear|uncheck)\(['\"](\w+)['\"]")
ENTERS = re.compile(r"\b(?:write|typewrite|fill|select_option|clear)\(")
UNDO = re.compile(r"(?:ctrl|control|command)(?:['\"],\s*['\"]|\+)z['\"]", re.IGNORECASE)


def keeping_work(predict: Predict) -> Predict:
    @functools.wraps(predict)
    def wrapped(self: Any, instruction: str, *args: Any, **kwargs: Any) -> tuple[str, list[str]]:
        obs = args[0] if args else kwargs.get("obs") or kwargs["observation"]
        response, actions = predict(self, instruction, *args, **kwargs)
        if effect := _what_it_undoes("\n".join(actions), obs, instruction, self.work_done):
            response, actions = predict(self, instruction + NOTICE.format(effect=effect), *args, **kwargs)
        code = "\n".join(actions)
        self.work_done.append((code, _target(code, obs), hash(obs["screenshot"])))
        return response, actions

    return wrapped


def _what_it_undoes(code: str, obs: dict[str, Any], instruction: str, done: list[Step]) -> str | None:
    if not done:
        return None
    if UNDO.search(code):
        return "undo your last change"
    if (target := _target(code, obs)) is None:
        last_code, _, last_screen = done[-1]
        again = code == last_code and AT_POINT.search(code) and hash(obs["screenshot"]) != last_screen
        return "repeat a click that has just worked, and may switch it back" if again else None
    name, value = target["name"], target.get("value", "")
    first = next((old for _, old, _ in done if old and _place(old) == _place(target)), target)
    if target["role"] in ("checkbox", "switch") and target.get("checked") != first.get("checked"):
        return f'set "{name}" back to how it began' if name.casefold() in instruction.casefold() else None
    asked_for = value and value != first.get("value", "") and value in instruction
    return f'change "{value}", which the task asks for' if asked_for and ENTERS.search(code) else None


def _place(element: dict[str, Any]) -> tuple[str, str, int]:
    """Leave out the height on the screen, which scrolling changes."""
    return element["role"], element["name"], element["x"]


def _target(code: str, obs: dict[str, Any]) -> dict[str, Any] | None:
    elements: list[dict[str, Any]] = obs.get("elements") or []
    if named := AT_ID.search(code):
        return dict(zip(obs.get("element_ids") or [], elements, strict=False)).get(named[1])
    if not (point := AT_POINT.search(code)):
        return None
    x, y = float(point[1]), float(point[2])
    usable = [e for e in elements if e.get("interactive", True) and e.get("showing", True)]
    under = [e for e in usable if 0 <= x - e["x"] <= e["width"] and 0 <= y - e["y"] <= e["height"]]
    return min(under, key=lambda e: e["width"] * e["height"], default=None)
