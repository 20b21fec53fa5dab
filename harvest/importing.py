"""Finds the implementation of a seam by short name or dotted path."""

import importlib
from collections.abc import Mapping
from typing import Any

from harvest.errors import InputError


def load_class(name: str, known: Mapping[str, str], what: str) -> Any:
    module, _, attribute = known.get(name, name).rpartition(".")
    fix = f"Use one of {', '.join(known)}, or the dotted path of a class of your own."
    if not module:
        raise InputError(f"Unknown {what} {name!r}. {fix}")
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise InputError(f"Cannot load the {what} {name!r}: {error}. {fix}") from error
