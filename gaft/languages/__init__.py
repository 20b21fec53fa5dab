"""Action languages, with one module for each. No text is valid in two of them, so none has to be named."""

import contextlib
import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from gaft.actions import Action, ActionKind
from gaft.languages import browser_use, browsergym, pyautogui, tool_calls
from gaft.languages.arguments import MAX_SIZE
from gaft.statements import LiteralCall, split_statements
from harvest_core.files import to_valid_utf8

_CALLS = pyautogui.CALLS | browsergym.CALLS
_WORDS = ("DONE", "FAIL", "WAIT")
_NOT_UNDERSTOOD = (TypeError, ValueError, LookupError, AttributeError, OverflowError)


@lru_cache(maxsize=8192)
def parse_actions(source: str) -> tuple[Action, ...]:
    """Read an action in any of the languages. Never executes it and never raises."""
    source, size = to_valid_utf8(source.strip()), 0
    actions: list[Action] = []
    for parsed in _read_actions(source):
        actions += parsed
        if (size := size + sum(1 + len(action.keys) + len(action.text) for action in parsed)) > MAX_SIZE:
            return (Action(ActionKind.code, text=source),)
    return tuple(actions)


def _read_actions(source: str) -> Iterator[list[Action]]:
    """Yield the actions of each statement or JSON object. One that is not understood becomes `code`."""
    if objects := _json_objects(source):
        for each in objects:
            yield _parse_json_action(each, source if len(objects) == 1 else json.dumps(each))
        return
    for statement in split_statements(source):
        if statement.source in _WORDS:
            yield [Action(ActionKind(statement.source.lower()))]
        elif statement.call and (actions := _parse_python_call(statement.call)) is not None:
            yield actions
        else:
            yield [Action(ActionKind.code, text=statement.source)]


def _json_objects(source: str) -> list[dict[str, Any]]:
    """Return the JSON object, or list of objects, that the source is. Other source has none."""
    try:
        document = json.loads(source) if source.startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return []
    objects: list[Any] = document if isinstance(document, list) else [document]
    return objects if all(isinstance(each, dict) for each in objects) else []


def _parse_json_action(given: dict[str, Any], source: str) -> list[Action]:
    with contextlib.suppress(*_NOT_UNDERSTOOD):
        parse = tool_calls.parse_action if tool_calls.is_tool_call(given) else browser_use.parse_action
        return parse(given)
    return [Action(ActionKind.code, text=source)]


def _parse_python_call(call: LiteralCall) -> list[Action] | None:
    kwargs = {key: value for key, value in call.kwargs.items() if key not in pyautogui.COSMETIC_KEYWORDS}
    with contextlib.suppress(*_NOT_UNDERSTOOD):
        return _CALLS[call.name](*call.args, **kwargs)
    return None
