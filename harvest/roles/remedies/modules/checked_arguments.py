"""Checks each action before it is sent: repairs what has one clear meaning, and asks again about the rest."""

from __future__ import annotations

import ast
import functools
import html
import re
from collections.abc import Callable
from typing import Any

Predict = Callable[..., tuple[str, list[str]]]
NOTICE = "\n\nYour last action was not carried out, because {problem}. Write it again, correctly."
TEXT_POSITIONS = {"write": 0, "typewrite": 0, "press": 0, "hotkey": 0, "goto": 0, "fill": 1}
NO_VALUE = re.compile(r"\s*(?:None|null|undefined|NaN|\[object Object\]|\{\{?[a-z_]*\}\}?|%s)\s*")
CHORD = re.compile(r"(?:(?:ctrl|alt|shift|command)\+)+\w+", re.IGNORECASE)
ENTITY = re.compile(r"&(?:amp|quot|#39|#x27);")


def checking_arguments(predict: Predict) -> Predict:
    @functools.wraps(predict)
    def wrapped(self: Any, instruction: str, *args: Any, **kwargs: Any) -> tuple[str, list[str]]:
        response, actions = predict(self, instruction, *args, **kwargs)
        if problem := next(filter(None, (_problem(action, instruction) for action in actions)), None):
            response, actions = predict(self, instruction + NOTICE.format(problem=problem), *args, **kwargs)
        return response, [_repaired(action, instruction) for action in actions]

    return wrapped


def _text_arguments(tree: ast.AST) -> list[tuple[ast.Call, str, ast.Constant]]:
    """Return each call that takes a text, with its name and that argument, if it is a literal."""
    found = []
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        name = ast.unparse(call.func)
        place = TEXT_POSITIONS.get(name.removeprefix("pyautogui."), len(call.args))
        if place < len(call.args) and isinstance(argument := call.args[place], ast.Constant):
            found.append((call, name, argument))
    return found


def _problem(action: str, instruction: str) -> str | None:
    try:
        tree = ast.parse(action)
    except (SyntaxError, ValueError) as error:
        return f"it is not valid Python: {error}"
    for _, name, argument in _text_arguments(tree):
        text = str(argument.value)
        is_empty = not text and name != "fill"  # which clears a field
        if is_empty or (NO_VALUE.fullmatch(text) and text.strip() not in instruction):
            return f"{name} was given {argument.value!r} in place of a value"
    return None


def _repaired(action: str, instruction: str) -> str:
    try:
        tree = ast.parse(action)
    except (SyntaxError, ValueError):
        return action
    before = ast.dump(tree)
    for call, name, argument in _text_arguments(tree):
        if not isinstance(text := argument.value, str):
            continue
        if name in ("pyautogui.press", "pyautogui.hotkey") and CHORD.fullmatch(text):
            call.func, call.keywords = ast.Attribute(ast.Name("pyautogui"), "hotkey"), []
            call.args = [ast.Constant(key) for key in text.lower().split("+")]
        elif text not in instruction:
            text = ENTITY.sub(lambda match: html.unescape(match[0]), text)
            text = re.sub(r"\\u([0-9a-f]{4})", lambda match: chr(int(match[1], 16)), text)
            argument.value = re.sub(r"\\n\Z", "\n", text)
    return action if ast.dump(tree) == before else ast.unparse(tree)
