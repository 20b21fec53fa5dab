"""Action languages, with one module for each. No text is valid in two of them, so none has to be named."""

import contextlib
import json
from functools import lru_cache
from typing import Any

from gaft.actions import Action, ActionKind
from gaft.languages import browser_use, browsergym, pyautogui, tool_calls
from gaft.languages.arguments import MAX_SIZE
from gaft.statements import Statement, split_statements
from harvest_core.files import to_valid_utf8

_CALLS = pyautogui.CALLS | browsergym.CALLS
_NOT_UNDERSTOOD = (TypeError, ValueError, LookupError, AttributeError, OverflowError)


@lru_cache(maxsize=8192)
def parse_actions(source: str) -> tuple[Action, ...]:
    """Read an action in any language; what is not understood becomes `code`. Never executes it or raises."""
    source = to_valid_utf8(source.strip())
    if objects := _json_objects(source):
        parts = (_parse_object(each, source if len(objects) == 1 else json.dumps(each)) for each in objects)
    else:
        parts = (_parse_statement(statement) for statement in split_statements(source))
    actions: list[Action] = []
    size = 0
    for parsed in parts:
        actions += parsed
        if (size := size + sum(1 + len(action.keys) + len(action.text) for action in parsed)) > MAX_SIZE:
            return (Action(ActionKind.code, text=source),)
    return tuple(actions)


def has_bad_arguments(source: str) -> bool:
    """Whether the source is one known call on constants, which are too few, too many or of the wrong type."""
    statement, *others = split_statements(source) or [Statement(source)]
    return (
        not others and statement.function in _CALLS and _parse_statement(statement)[0].kind is ActionKind.code
    )


def _json_objects(source: str) -> list[dict[str, Any]]:
    """Return the JSON object, or list of objects, that the source is. Other source has none."""
    try:
        document = json.loads(source) if source.startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return []
    objects: list[Any] = document if isinstance(document, list) else [document]
    return objects if all(isinstance(each, dict) for each in objects) else []


def _parse_object(given: dict[str, Any], source: str) -> list[Action]:
    is_tool_call = isinstance(given.get("name"), str) or isinstance(given.get("action"), str)
    with contextlib.suppress(*_NOT_UNDERSTOOD):
        return tool_calls.parse_action(given) if is_tool_call else browser_use.parse_action(given)
    return [Action(ActionKind.code, text=source)]


def _parse_statement(statement: Statement) -> list[Action]:
    if statement.source in ("DONE", "FAIL", "WAIT"):
        return [Action(ActionKind(statement.source.lower()))]
    kwargs = {key: value for key, value in statement.kwargs.items() if key not in pyautogui.COSMETIC_KEYWORDS}
    with contextlib.suppress(*_NOT_UNDERSTOOD):
        return _CALLS[statement.function](*statement.args, **kwargs)
    return [Action(ActionKind.code, text=statement.source)]
