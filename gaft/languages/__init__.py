"""Action languages, with one module for each. No text is valid in two of them, so none has to be named."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from gaft.actions import Action, ActionKind
from gaft.languages import browser_use, browsergym, pyautogui, tool_calls
from gaft.statements import Statement, split_statements

_CALLS = pyautogui.CALLS | browsergym.CALLS
_NOT_UNDERSTOOD = (TypeError, ValueError, LookupError, AttributeError, OverflowError)


def read_actions(source: str) -> Iterator[list[Action]]:
    """Yield the actions of each statement or JSON object. One that is not understood becomes `code`."""
    if objects := _objects(source):
        for each in objects:
            yield _read_object(each, source if len(objects) == 1 else json.dumps(each))
    else:
        yield from map(_read_statement, split_statements(source))


def _objects(source: str) -> list[dict[str, Any]]:
    """A JSON object, or a list of them."""
    try:
        document = json.loads(source) if source.startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return []
    objects: list[Any] = document if isinstance(document, list) else [document]
    return objects if all(isinstance(each, dict) for each in objects) else []


def _read_object(given: dict[str, Any], source: str) -> list[Action]:
    with contextlib.suppress(*_NOT_UNDERSTOOD):
        return tool_calls.read(given) if tool_calls.is_call(given) else browser_use.read(given)
    return [Action(ActionKind.code, text=source)]


def _read_statement(statement: Statement) -> list[Action]:
    if statement.source in ("DONE", "FAIL", "WAIT"):
        return [Action(ActionKind(statement.source.lower()))]
    if (call := statement.call) is not None:
        kwargs = {
            name: value for name, value in call.kwargs.items() if name not in pyautogui.COSMETIC_KEYWORDS
        }
        with contextlib.suppress(*_NOT_UNDERSTOOD):
            return _CALLS[call.name](*call.args, **kwargs)
    return [Action(ActionKind.code, text=statement.source)]
