"""Validates a parsed file with pydantic, and reports each problem by its file and dotted key."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from harvest.errors import InputError

MAX_PROBLEMS = 10
Model = TypeVar("Model", bound=BaseModel)
Key = tuple[str | int, ...]
_ANY_ITEM = "*"
_UNKNOWN = "is not a known key."
# For the errors whose message gives no fix, or gives it in Python's terms.
_FIXES = {
    "missing": "Add it.",
    "tuple_type": "Write a list, in square brackets.",
    "model_type": "Write a table of keys and values.",
}


def validate_document(
    model: type[Model],
    document: object,
    where: str,
    *,
    under: Key = (),
    elsewhere: type[BaseModel] | None = None,
    advice: Mapping[str, str] | None = None,
) -> Model:
    """Return `document` as a `model`, or raise InputError. No value is quoted, as it may be a secret.

    `document` lies at the key `under` in the file `where`, all of which `elsewhere` describes. `advice`
    replaces the message for keys that match a glob pattern.
    """
    problems: dict[Key, str] = {}
    try:
        result = model.model_validate(document)
    except ValidationError as error:
        known = [*_known_keys(model, under), *(_known_keys(elsewhere) if elsewhere else ())]
        for detail in error.errors(include_url=False)[: 10 * MAX_PROBLEMS]:
            key, message = _describe_error(detail, (*under, *_locate_error(detail, document)), known)
            name = dotted(key)
            fixes = (fix for pattern, fix in (advice or {}).items() if fnmatchcase(name, pattern))
            if detail["type"] != "missing" and (fix := next(fixes, None)):
                message = f"{name} is wrong. {fix}"
            problems.setdefault(key, message)  # each member of a union fails at the same key
    else:
        if not (problems := dict(_silent_mistakes(document, result, under))):
            return result
    lines = [*problems.values()]
    if len(lines) > MAX_PROBLEMS:
        lines[MAX_PROBLEMS:] = ["and more."]
    raise InputError("\n".join(f"{where}: {line}" for line in lines))


def closest_match(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the known name most like `name`, ignoring case and the difference between - and _."""
    plain = {one.lower().replace("-", "_"): one for one in known}
    close = difflib.get_close_matches(name[:200].lower().replace("-", "_"), plain, n=1, cutoff=cutoff)
    return plain[close[0]] if close else None


def dotted(key: Key) -> str:
    """Write a key as TOML does, with the items of a list counted from 1."""
    names = (str(part + 1) if isinstance(part, int) else part[:80] for part in key)
    return ".".join(name if re.fullmatch(r"[\w-]+", name) else f'"{repr(name)[1:-1]}"' for name in names)


def _locate_error(error: ErrorDetails, document: Any) -> Key:
    """Return the error's key in the document. Pydantic's `loc` also names the members of unions."""
    key: Key = ()
    for part in error["loc"]:
        if part in document if isinstance(document, dict) else type(document) is list and type(part) is int:
            key, document = (*key, part), document[part]
    return (*key, error["loc"][-1]) if error["type"] == "missing" else key


def _describe_error(error: ErrorDetails, key: Key, known: list[Key]) -> tuple[Key, str]:
    """Return the key to blame and the message. A missing key is blamed on its misspelling, if any."""
    table = key[:-1]
    siblings = [str(one[-1]) for one in known if _matches(table, one[:-1])]
    if error["type"] == "extra_forbidden":
        return key, f"{dotted(key)} {_UNKNOWN} {_suggest_key(key, siblings, known)}"
    if error["type"] == "missing":
        for typed in error["input"]:
            if typed not in siblings and closest_match(str(typed), siblings) == key[-1]:
                return (*table, typed), f"{dotted((*table, typed))} {_UNKNOWN} Did you mean {dotted(key)}?"
    cause = error["msg"].removeprefix("Value error, ").rstrip(".")
    is_blank = error["type"] == "string_pattern_mismatch" and not error["input"].strip()
    fix = "It is blank, so fill it in." if is_blank else _FIXES.get(error["type"], "")
    return key, f"{dotted(key) or 'the top level'}: {cause}. {fix}".rstrip()


def _suggest_key(key: Key, siblings: list[str], known: list[Key]) -> str:
    """Suggest a key of the same table or of another: a line added to a TOML file joins its last table."""
    others = [one for one in known if _ANY_ITEM not in one and one[:-1] != key[:-1]]
    meant = closest_match(str(key[-1]), [*siblings, *(str(one[-1]) for one in others)], 0.8)
    if meant := meant or closest_match(str(key[-1]), siblings):
        keys = [(*key[:-1], meant)] if meant in siblings else [one for one in others if one[-1] == meant]
        return f"Did you mean {' or '.join(map(dotted, keys[:3]))}?"
    return f"Remove it, or use one of {', '.join(siblings)}." if siblings else "Remove it."


def _known_keys(annotation: Any, parent: Key = ()) -> Iterator[Key]:
    """Yield every key that a type allows, with `_ANY_ITEM` for a list's index or a dict's key."""
    origin = get_origin(annotation)
    if origin is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield (*parent, name)
            yield from _known_keys(field.annotation, (*parent, name))
    for inner in get_args(annotation):
        yield from _known_keys(inner, (*parent, _ANY_ITEM) if origin in (dict, list, tuple) else parent)


def _matches(key: Key, pattern: Key) -> bool:
    return len(key) == len(pattern) and all(b in (a, _ANY_ITEM) for a, b in zip(key, pattern, strict=True))


def _silent_mistakes(given: object, validated: object, key: Key) -> Iterator[tuple[Key, str]]:
    """Yield what pydantic accepts wrongly: `true` for a number, and a misspelt key that a model ignores."""
    if isinstance(given, bool) and type(validated) in (int, float):
        yield key, f"{dotted(key)}: Input should be a number, not true or false."
    elif isinstance(given, dict) and isinstance(validated, BaseModel | dict):
        fields = dict(validated)
        absent = fields.keys() - given.keys() if isinstance(validated, BaseModel) else ()
        for name, value in given.items():
            if name in fields:
                yield from _silent_mistakes(value, fields[name], (*key, name))
            elif meant := closest_match(name, absent, 0.85):
                yield (*key, name), f"{dotted((*key, name))} {_UNKNOWN} Did you mean {dotted((*key, meant))}?"
    elif isinstance(given, list) and isinstance(validated, list | tuple):
        for index, pair in enumerate(zip(given, validated, strict=False)):
            yield from _silent_mistakes(*pair, (*key, index))
