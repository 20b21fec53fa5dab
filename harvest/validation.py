"""Checks a document against a model, and says of each fault which key it is at and how to mend it."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from harvest.errors import InputError

MAX_FAULTS = 10
Model = TypeVar("Model", bound=BaseModel)
Key = tuple[str | int, ...]

# By the first word of pydantic's name for the error, where the second is `type` or `parsing`.
_WANTED = {
    "int": "a whole number",
    "float": "a number without quotes",
    "string": "text in quotes",
    "path": "a path in quotes",
    "bool": "true or false",
    "list": "a list in square brackets",
    "tuple": "a list in square brackets",
    "dict": "a table of keys and values",
    "model": "a table of keys and values",
}
_SECRET = re.compile(r"(^|[._])(key|secret|password|token)$", re.IGNORECASE)


def validate_document(
    model: type[Model],
    document: object,
    where: str,
    *,
    under: Key = (),
    elsewhere: type[BaseModel] | None = None,
    advice: Mapping[str, str] | None = None,
) -> Model:
    """`document` lies at the key `under` in the file `where`, all of which `elsewhere` describes.

    `advice` gives the fix for keys that match a pattern. Their values are not shown, as they may be secret.
    """
    explainer = _Explainer(model, document, under, elsewhere or model, advice or {})
    try:
        result = model.model_validate(document)
    except ValidationError as error:
        faults = list(explainer.faults(error.errors(include_url=False)[: 10 * MAX_FAULTS]))
    else:
        if not (faults := list(_let_through(document, result, under))):
            return result
    lines = [f"{where}: {fault}" for fault in faults[:MAX_FAULTS]]
    raise InputError("\n".join([*lines, *([f"{where}: and more."] if faults[MAX_FAULTS:] else [])]))


def closest_match(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Case, and the choice of - or _, count for nothing."""
    plain = {one.lower().replace("-", "_"): one for one in known}
    close = difflib.get_close_matches(name[:200].lower().replace("-", "_"), plain, n=1, cutoff=cutoff)
    return plain[close[0]] if close else None


def dotted(key: Key) -> str:
    """As TOML would write it, with the items of a list counted from 1."""
    names = (str(part + 1) if isinstance(part, int) else part[:80] for part in key)
    return ".".join(name if re.fullmatch(r"[\w-]+", name) else f'"{repr(name)[1:-1]}"' for name in names)


@dataclass(frozen=True)
class _Explainer:
    model: type[BaseModel]
    document: object
    under: Key
    whole: type[BaseModel]
    advice: Mapping[str, str]

    def faults(self, problems: Sequence[ErrorDetails]) -> Iterator[str]:
        # Each member of a union fails apart, at one key.
        by_key: dict[Key, list[ErrorDetails]] = {}
        for problem in problems:
            by_key.setdefault(self._key(problem), []).append(problem)
        for key, (first, *others) in by_key.items():
            name = dotted((*self.under, *key)) or "it"
            if first["type"] == "missing":
                yield from self._missing(key, first["input"], by_key)
            elif fix := next((fix for one, fix in self.advice.items() if fnmatchcase(name, one)), None):
                yield f"{name} is wrong. {fix}"
            elif first["type"] == "extra_forbidden":
                yield f"{name} is not a known key. {self._instead_of(key)}"
            elif first["type"] == "value_error":
                yield f"{name} is wrong: {first['msg'].removeprefix('Value error, ').rstrip('.')}."
            elif first["type"] == "string_pattern_mismatch" and not first["input"].strip():
                yield f"{name} is blank. Fill it in."
            else:
                value = "wrong" if _SECRET.search(name) else _shown(first["input"])
                yield f"{name} is {value}. {_wanted([first, *others])}."

    def _key(self, problem: ErrorDetails) -> Key:
        """Where it is in the document. Pydantic's own account also names validators and members of unions."""
        key: Key = ()
        value = self.document
        for part in problem["loc"]:
            if (isinstance(value, dict) and part in value) or (isinstance(value, list) and type(part) is int):
                key, value = (*key, part), value[part]  # type: ignore[index]
        return (*key, problem["loc"][-1]) if problem["type"] == "missing" else key

    def _missing(self, key: Key, table: Any, faulty: Iterable[Key]) -> Iterator[str]:
        name, known = dotted((*self.under, *key)), self._beside(key)
        strangers = [one for one in table if isinstance(one, str) and one not in known]
        typed = next((one for one in strangers if closest_match(one, known) == key[-1]), None)
        if typed is None:
            yield f"{name} is missing. Add it."
        elif (*key[:-1], typed) not in faulty:
            yield _misspelt((*self.under, *key), typed)

    def _instead_of(self, key: Key) -> str:
        name, known = str(key[-1]), self._beside(key)
        # A line at the end of a TOML file belongs to the last table, whichever its writer meant.
        others = [other for other in _keys(self.whole) if other[:-1] != (*self.under, *key[:-1])]
        homes = [dotted(other) for other in others if other[-1] == name]
        close = closest_match(name, known, 0.8 if homes else 0.6)
        if (
            close is None
            and not homes
            and (far := closest_match(name, [str(one[-1]) for one in others], 0.8))
        ):
            homes = [dotted(other) for other in others if other[-1] == far]
        if meant := [dotted((*self.under, *key[:-1], close))] if close else homes[:3]:
            return f"Did you mean {' or '.join(meant)}?"
        return f"Remove it, or use one of {', '.join(known)}." if known else "Remove it."

    def _beside(self, key: Key) -> list[str]:
        """The keys of the table that holds this one."""
        annotation: Any = self.model
        for part in key[:-1]:
            if _is_model(annotation):
                annotation = _bare(annotation.model_fields[part].annotation)
            else:
                annotation = _bare([one for one in get_args(annotation) if one is not Ellipsis][-1])
        return list(annotation.model_fields) if _is_model(annotation) else []


def _let_through(given: object, taken: object, key: Key) -> Iterator[str]:
    """Pydantic takes `true` for 1, and a model that ignores other keys also ignores a misspelt one."""
    if isinstance(given, bool) and type(taken) in (int, float):
        yield f"{dotted(key)} is {_shown(given)}. Write a number."
    elif isinstance(given, dict) and isinstance(taken, BaseModel | dict):
        fields = dict(taken)
        for name, value in given.items():
            if name in fields:
                yield from _let_through(value, fields[name], (*key, name))
            elif isinstance(taken, BaseModel) and (
                meant := closest_match(name, fields.keys() - given.keys(), 0.85)
            ):
                yield _misspelt((*key, meant), name)
    elif isinstance(given, list) and isinstance(taken, list | tuple):
        for index, pair in enumerate(zip(given, taken, strict=False)):
            yield from _let_through(*pair, (*key, index))


def _misspelt(meant: Key, typed: str) -> str:
    return f"{dotted((*meant[:-1], typed))} is not a known key. Did you mean {dotted(meant)}?"


def _is_model(annotation: Any) -> bool:
    return (
        get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel)
    )


def _bare(annotation: Any) -> Any:
    members = get_args(annotation)
    return members[0] if type(None) in members else annotation


def _keys(model: type[BaseModel]) -> Iterator[Key]:
    for name, field in model.model_fields.items():
        yield (name,)
        if _is_model(inner := _bare(field.annotation)):
            yield from ((name, *key) for key in _keys(inner))


def _wanted(problems: Sequence[ErrorDetails]) -> str:
    kinds = (re.sub(r"_(type|parsing|from_float)$", "", problem["type"]) for problem in problems)
    if wanted := [_WANTED[kind] for kind in kinds if kind in _WANTED]:
        return f"Write {' or '.join(dict.fromkeys(wanted))}"
    return re.sub(r"^\w+ should", "It should", problems[0]["msg"])


def _shown(value: object) -> str:
    """A table may hold a secret, so only plain values are repeated."""
    if isinstance(value, dict | list):
        return "a table" if isinstance(value, dict) else "a list"
    if isinstance(value, str):
        return repr(value[:80])
    if isinstance(value, int) and abs(value) >= 2**63:
        return "too large"
    return "null" if value is None else str(value).lower()
