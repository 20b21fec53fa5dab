"""Helpers that the model may call in place of several inputs. Add one as a function under @helper.

Its signature and docstring are shown to the model. It returns pyautogui calls, in the model's coordinates.
"""

import ast
import contextlib
import inspect
from collections.abc import Callable
from typing import Any

Helper = Callable[..., list[str]]
HELPERS: dict[str, Helper] = {}


def with_helpers(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    notes = [
        f"- {name}({', '.join(inspect.signature(function).parameters)}): {inspect.getdoc(function)}"
        for name, function in HELPERS.items()
    ]
    usage = "\n".join(["\n\nThe code block may also call these helpers, with literal arguments:", *notes])
    return [{**messages[0], "content": messages[0]["content"] + usage}, *messages[1:]]


def expand_helpers(code: str) -> str:
    """Code with a wrong call is left as it is, so that the log shows what the model wrote."""
    with contextlib.suppress(SyntaxError, ValueError, TypeError, RecursionError):
        return "\n".join(line for statement in ast.parse(code).body for line in _expanded(statement))
    return code


def _expanded(statement: ast.stmt) -> list[str]:
    call = statement.value if isinstance(statement, ast.Expr) else None
    if not isinstance(call, ast.Call) or (function := HELPERS.get(ast.unparse(call.func))) is None:
        return [ast.unparse(statement)]
    named = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    return function(*map(ast.literal_eval, call.args), **named)


def helper(function: Helper) -> Helper:
    HELPERS[f"helpers.{function.__name__}"] = function
    return function


@helper
def fill(x: float, y: float, text: str) -> list[str]:
    """Replace all the text of the field at (x, y). Typing alone would add to what is there."""
    last = f"pyautogui.write({str(text)!r})" if text != "" else "pyautogui.press('backspace')"
    return [f"pyautogui.click({x}, {y})", "pyautogui.hotkey('ctrl', 'a')", last]


@helper
def choose(x: float, y: float, option: str) -> list[str]:
    """Pick an option by its name from the closed drop-down list at (x, y), even one that is out of sight."""
    return [f"pyautogui.click({x}, {y})", f"pyautogui.write({str(option)!r})", "pyautogui.press('enter')"]


@helper
def drag(x: float, y: float, to_x: float, to_y: float) -> list[str]:
    """Drag from (x, y) to (to_x, to_y), as to move a thing or to select text."""
    return [f"pyautogui.moveTo({x}, {y})", f"pyautogui.dragTo({to_x}, {to_y}, duration=0.5)"]
