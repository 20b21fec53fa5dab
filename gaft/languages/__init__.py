"""Action languages, with one module for each. No text is valid in two of them, so none has to be named."""

import ast
import contextlib
import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gaft.actions import Action, ActionKind
from gaft.languages import browser_use, browsergym, pyautogui, tool_calls

_CALLS = pyautogui.CALLS | browsergym.CALLS
_WORDS = ("DONE", "FAIL", "WAIT")
_PLAIN_CALL = re.compile(r"([\w.]+)\(([^()\[\]{}#\\\n\r]{1,500})\)")
_NOT_UNDERSTOOD = (TypeError, ValueError, LookupError, AttributeError, OverflowError)


def read_actions(source: str) -> Iterator[list[Action]]:
    """Yield the actions of each statement or JSON object. One that is not understood becomes `code`."""
    if objects := _objects(source):
        for each in objects:
            yield _read_object(each, source if len(objects) == 1 else json.dumps(each))
    elif source in _WORDS:
        yield [Action(ActionKind(source.lower()))]
    elif actions := _read_plain_call(source):
        yield actions
    else:
        yield from _read_program(source)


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


def _read_plain_call(source: str) -> list[Action] | None:
    """Most actions are one call with literal arguments, which needs no libcst. That is slow to import."""
    if (found := _PLAIN_CALL.fullmatch(source)) is None:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            arguments = ast.literal_eval(f"[{found[2]}]")
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        return None
    return _read_call(found[1], arguments, {})


def _read_program(source: str) -> Iterator[list[Action]]:
    from gaft.statements import split_statements

    for statement in split_statements(source):
        if statement.source in _WORDS:
            yield [Action(ActionKind(statement.source.lower()))]
        elif (call := statement.call) and (
            actions := _read_call(call.name, call.args, call.kwargs)
        ) is not None:
            yield actions
        else:
            yield [Action(ActionKind.code, text=statement.source)]


def _read_call(name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> list[Action] | None:
    named = {key: value for key, value in kwargs.items() if key not in pyautogui.COSMETIC_KEYWORDS}
    with contextlib.suppress(*_NOT_UNDERSTOOD):
        return _CALLS[name](*args, **named)
    return None
