"""What environments share in reading their options, task files and actions."""

import ast
import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from harvest.config import FILE_NAME, Config
from harvest.errors import InputError
from harvest.validation import Model, closest_match, validate_document
from harvest_core.files import read_json
from harvest_core.records import FrozenModel

MAX_ACTION_CHARS = 100_000
DESKTOP_ACTIONS = (
    "An action is WAIT, DONE, FAIL, or Python that uses pyautogui and is run on the desktop. "
    "DONE and FAIL end the run."
)
TASK_FIX = "A task file holds one task, with any large data in other files."


def _inside(path: str) -> str:
    parts = PurePosixPath(path).parts
    if not parts or parts[0] in ("/", "//", "~") or ".." in parts or "\0" in path:
        raise ValueError(f"{path!r} must be a relative path without .., such as Documents/notes.txt")
    return "/".join(parts) + "/" * path.endswith("/")


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from error
    return text


RelativePath = Annotated[str, Field(max_length=250), AfterValidator(_inside)]
Pattern = Annotated[str, AfterValidator(_pattern)]


def given(record: FrozenModel, *names: str) -> list[str]:
    return [name for name in names if getattr(record, name) is not None]


def exactly_one(record: FrozenModel, *names: str) -> None:
    if len(given(record, *names)) != 1:
        raise ValueError(f"give exactly one of {', '.join(names)}")


def validate_options(
    model: type[Model], options: Mapping[str, Any], table: str, advice: Mapping[str, str] | None = None
) -> Model:
    """Check a table of options, such as `[environment.options]`."""
    return validate_document(
        model, options, FILE_NAME, under=tuple(table.strip("[]").split(".")), elsewhere=Config, advice=advice
    )


def task_path(folder: Path, domain: str, name: str) -> Path:
    path = folder / domain / name
    inside = Path(domain, name).parts == (domain, name) and domain != ".."
    if inside and os.path.lexists(path):
        return path
    near = closest_match(
        f"{domain}/{name}", (f"{one.parent.name}/{one.name}" for one in folder.glob("*/*")), 0.85
    )
    guess = f" The nearest is {near}." if near else ""
    raise InputError(
        f"There is no task file {path}.{guess} Correct the suite, or [environment.options] tasks."
    )


def task_json(model: type[Model], folder: Path, domain: str, task_id: str) -> tuple[Model, Any]:
    """The part of a task file that `model` describes, and all of it."""
    path = task_path(folder, domain, f"{task_id}.json")
    document = read_json(path, TASK_FIX)
    return validate_document(model, document, str(path)), document


def action_source_error(source: str) -> str | None:
    """Why an action cannot be sent to a guest. It is only parsed here."""
    if len(source) > MAX_ACTION_CHARS:
        return f"One action holds at most {MAX_ACTION_CHARS:,} characters."
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return f"The action is not valid Python: {error}"
    return None
