"""A task file as the table that TOML gives, before it is validated: reading, writing and walking one."""

import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import tomlkit

from harvest.errors import InputError
from harvest.process.scratch import temporary_folder
from harvest_core.files import is_too_deep

Document = dict[str, Any]
Result = TypeVar("Result")
_ONE_ON_A_LINE = ("parameters", "setup_steps", "reference", "near_miss")


class TaskError(Exception):
    """A proposed task cannot be used. Unlike a fault in the user's set-up, it does not end the command."""


def parse_document(text: str) -> Document:
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise TaskError(f"It is not valid TOML: {error}.") from None
    if is_too_deep(document):
        raise TaskError("It is nested too deeply.")
    return document


def to_toml(document: Document) -> str:
    """Lay a document out as the shipped tasks are, with a line for each step and each row."""
    file, written = tomlkit.document(), map_values(document, lambda _, value: _with_few_escapes(value))
    for key in sorted(
        written, key=lambda key: key not in _ONE_ON_A_LINE and isinstance(written[key], dict | list)
    ):
        if key in _ONE_ON_A_LINE and isinstance(written[key], list):
            file.add(tomlkit.nl())
            file[key] = lines = tomlkit.array().multiline(True)
            lines.extend(map(_inline, written[key]))
        else:
            file[key] = written[key]
    return tomlkit.dumps(file)


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    (table := tomlkit.inline_table()).update({key: _inline(inner) for key, inner in value.items()})
    return table


def _with_few_escapes(value: Any) -> Any:
    """Return a text that has quotes, or is several lines of code, as a literal string where TOML allows."""
    if not isinstance(value, str) or not value.replace("\n", "").isprintable():
        return value
    if "'" not in value and "\n" not in value:
        return tomlkit.string(value, literal=True) if '"' in value else value
    if "'''" in value or value.strip("\n") != value or not re.search(r'["\n]', value):
        return value
    return tomlkit.string(value, literal=True, multiline=True)


def read_as_file(document: Document, read: Callable[[Path], Result]) -> Result:
    """Write the document out and read it as any task file is read. Errors do not name the file."""
    with temporary_folder() as folder:
        (path := Path(folder, "task.toml")).write_text(to_toml(document), encoding="utf-8", errors="replace")
        try:
            return read(path)
        except InputError as error:
            raise TaskError(str(error).replace(f"{path}: ", "").replace(f"{folder}/", "")) from None


def texts_in(value: Any) -> Iterator[str]:
    """Yield every string in a value, the keys of its tables too."""
    if isinstance(value, dict | list):
        for inner in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from texts_in(inner)
    elif isinstance(value, str):
        yield value


def map_values(value: Any, change: Callable[[str, Any], Any], key: str = "") -> Any:
    """Return a copy in which `change` has replaced each string and number. It is given the nearest key."""
    if isinstance(value, dict):
        return {name: map_values(inner, change, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [map_values(inner, change, key) for inner in value]
    return change(key, value)


def slug(text: str, fallback: str, max_words: int = 6) -> str:
    """Return a few of the text's words, as a name for a file."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall(r"[a-z0-9]{1,20}", plain)[:max_words]) or fallback
