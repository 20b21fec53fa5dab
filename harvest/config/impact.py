"""What each setting can change. It is marked once, on the setting, and everything else reads the mark."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

from pydantic import BaseModel

from harvest.records import digest


class Impact(Enum):
    """Put in a setting's `Annotated` type. A table's mark holds for each of its keys that has none."""

    SCORE = auto()
    """Can change a rollout's score. Rollouts are reused only under the same value."""
    SEARCH = auto()
    """Changes what the search decides. Like SCORE, it cannot change during a campaign."""
    NONE = auto()
    """Changes only who does the work, where or how fast."""


# The first release hashed these by position, even at their defaults.
_ALWAYS_HASHED = (
    "backbone.model",
    "backbone.temperature",
    "environment.kind",
    "environment.max_steps",
    "environment.options",
    "harness.entry",
    "rollouts.deadline_seconds",
)


def settings_with(config: BaseModel, *impacts: Impact, defaults: bool = True) -> dict[str, Any]:
    """Return the settings that have one of these marks, by dotted name. `defaults` includes unset ones."""
    return {
        f"{table}.{key}": value
        for table, values in vars(config).items()
        if isinstance(values, BaseModel)
        for key, value in _dump(values, defaults)
        if (impact_of(type(values), key) or impact_of(type(config), table)) in impacts
    }


def config_hash(config: BaseModel) -> str:
    """Hash the settings that can change a score. Stored rollouts are found by it, so it must stay stable.

    A newer setting counts only away from its default, so adding one loses no stored rollout.
    """
    every, changed = settings_with(config, Impact.SCORE), settings_with(config, Impact.SCORE, defaults=False)
    others = {name.removeprefix("backbone."): changed[name] for name in changed.keys() - set(_ALWAYS_HASHED)}
    return digest(*(every[name] for name in _ALWAYS_HASHED), *sorted(others.items()))


def _dump(table: BaseModel, defaults: bool) -> Iterator[tuple[str, Any]]:
    dumped = table.model_dump(exclude_defaults=not defaults)
    for key, field in type(table).model_fields.items():
        if key in dumped:
            yield key, dumped[key]
        elif defaults or getattr(table, key) != field.get_default(
            call_default_factory=True, validated_data={}
        ):
            yield key, getattr(table, key)


def impact_of(owner: type[BaseModel], key: str) -> Impact | None:
    """Return the mark on one key or table, if it has one."""
    return next((mark for mark in owner.model_fields[key].metadata if isinstance(mark, Impact)), None)
