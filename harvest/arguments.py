"""The types of the Python API's arguments, and the checks that click makes for the commands."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, get_args

from harvest.errors import InputError
from harvest.records import GateName

if TYPE_CHECKING:
    from harvest.campaign.compare.plan import CompareOptions

Gate = GateName
PathArgument = str | PathLike[str]
_T = TypeVar("_T")


class Arms(TypedDict, total=False):
    """The options of `compare`. Those left out are taken from the campaign."""

    backbones: Sequence[str]
    harnesses: Sequence[str]
    """Each is `seed`, `selected`, `selected:N`, or a folder that counts from the campaign's."""
    max_steps: Sequence[int]
    repeats: int | None
    suite: PathArgument | None
    allowed: Sequence[str]


def optional_path(path: PathArgument | None) -> Path | None:
    return None if path is None else Path(path)


def require_counts(**given: int | None) -> None:
    """Raise InputError unless each is None or a whole number from 1 up, as the commands' options are."""
    for name, count in given.items():
        if count is not None and (not isinstance(count, int) or count < 1):
            raise InputError(f"`{name}` is {count!r}. Give a whole number of at least 1.")


def require_list(name: str, values: Sequence[_T]) -> Sequence[_T]:
    if isinstance(values, str) or not isinstance(values, Sequence):
        raise InputError(f"`{name}` takes a list. Write [{values!r}].")
    return values


def require_known_gate(gate: str | None) -> None:
    if gate not in (None, *get_args(Gate)):
        raise InputError(f"There is no gate {gate!r}. Give {' or '.join(map(repr, get_args(Gate)))}.")


def compare_options(arms: Arms) -> CompareOptions:
    from harvest.campaign.compare.plan import CompareOptions

    given: dict[str, Any] = {**arms, "suite": optional_path(arms.get("suite"))}
    options = CompareOptions(**given)
    for name in ("backbones", "harnesses", "max_steps", "allowed"):
        require_list(name, getattr(options, name))
    for limit in options.max_steps:
        require_counts(max_steps=limit)
    require_counts(repeats=options.repeats)
    return options
