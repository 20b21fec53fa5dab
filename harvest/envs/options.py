"""Validates what environments are given: their options, paths, patterns and actions."""

import ast
import re
import warnings
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from harvest.config import FILE_NAME, Config
from harvest.validation import Model, validate_document

MAX_ACTION_CHARS = 100_000
DESKTOP_ACTIONS = (
    "An action is WAIT, DONE, FAIL, or Python that uses pyautogui and is run on the desktop. "
    "DONE and FAIL end the run."
)


def _validate_relative_path(path: str) -> str:
    parts = PurePosixPath(path).parts
    if not parts or parts[0] in ("/", "//", "~") or ".." in parts or "\0" in path:
        raise ValueError(f"{path!r} must be a relative path without .., such as Documents/notes.txt")
    return "/".join(parts) + "/" * path.endswith("/")


def _validate_regex(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from error
    return text


RelativePath = Annotated[str, Field(max_length=250), AfterValidator(_validate_relative_path)]
Pattern = Annotated[str, AfterValidator(_validate_regex)]


def validate_options(
    model: type[Model],
    options: Mapping[str, Any],
    table: str = "[environment.options]",
    advice: Mapping[str, str] | None = None,
) -> Model:
    """Return a table of harvest.toml as a `model`, or raise InputError."""
    return validate_document(
        model, options, FILE_NAME, under=tuple(table.strip("[]").split(".")), elsewhere=Config, advice=advice
    )


def action_source_error(source: str) -> str | None:
    """Return why an action is too long or is not valid Python, if so. It is parsed, and not run."""
    if len(source) > MAX_ACTION_CHARS:
        return f"One action holds at most {MAX_ACTION_CHARS:,} characters."
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return f"The action is not valid Python: {error}"
    return None
