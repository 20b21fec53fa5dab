"""Decodes text, reads JSON and TOML within limits of size and depth, and writes files atomically."""

import json
import re
import secrets
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from harvest_core.errors import InputError

T = TypeVar("T")
MAX_BYTES = 2 * 2**20
MAX_DEPTH = 64
_TOO_DEEP = f"is nested too deeply. Keep it within {MAX_DEPTH} levels."
_SURROGATES = re.compile("([\ud800-\udbff])([\udc00-\udfff])|[\ud800-\udfff]")
_SYNTAX_FIXES = {
    "JSON": 'Retype that part: JSON has straight double quotes ("), and no comments or trailing commas.',
    "TOML": 'Retype that line in a form such as a = "text", b = 0.5, c = true or [models."openai:NAME"], '
    "with straight quotes, and each \\ twice.",
}


def decode(data: bytes, errors: str = "strict") -> str:
    """Turn bytes into text: as UTF-8, unless a byte-order mark says UTF-16. The mark is dropped."""
    import webencodings

    return webencodings.decode(data, "utf-8", errors)[0]


def decode_lines(stream: BinaryIO, errors: str, max_chars: int) -> Iterator[str]:
    """Yield the lines of `decode(stream.read(), errors)` without holding the whole stream in memory.

    A line of more than `max_chars` may be cut short, and is then the last.
    """
    import webencodings

    last = ""
    for chunk in webencodings.iter_decode(iter(partial(stream.read, 4 * 2**20), b""), "utf-8", errors)[0]:
        *lines, last = (last + chunk).split("\n")
        yield from lines
        if len(last) > max_chars:
            break
    yield last


def to_valid_utf8(text: str) -> str:
    """Join each surrogate pair into its character, and replace each lone surrogate by "?".

    An emoji that JSON escaped is a pair once Python reads it as code, and one that was cut is a lone half.
    """
    return text if text.isascii() else _SURROGATES.sub(_join_pair, text)


def _join_pair(found: re.Match[str]) -> str:
    return chr(0x10000 + (ord(found[1]) - 0xD800) * 0x400 + ord(found[2]) - 0xDC00) if found[1] else "?"


def read_text(path: Path, fix: str, max_bytes: int = MAX_BYTES) -> str:
    """Return a file's text. `fix` is the advice to give if the file is missing, too large or empty."""
    try:
        if path.is_symlink() and not path.exists():
            raise InputError(f"{path}: is a link to {path.readlink()}, which leads to no file. {fix}")
        with path.open("rb") as stream:
            return read_stream(stream, str(path), fix, max_bytes)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). {fix}") from error


def read_stream(stream: BinaryIO, name: str, fix: str, max_bytes: int = MAX_BYTES) -> str:
    """Return a stream's text, with every line end as a line feed. Errors call the stream `name`."""
    data = stream.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise InputError(f"{name}: is larger than {max_bytes / 2**20:g} MiB. {fix}")
    try:
        text = decode(data)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}: line {line} is not UTF-8 text. Save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{name}: holds a zero byte, so it is not UTF-8 text. Save it as UTF-8.")
    if not text.strip():
        raise InputError(f"{name}: is empty. {fix}")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path, fix: str, max_bytes: int = MAX_BYTES) -> object:
    """Return a JSON file's value. A key that appears twice is refused, or it would hide the first."""

    def unique_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
        table: dict[str, object] = {}
        for key, value in pairs:
            if key in table:
                raise InputError(f"{path}: the key {key[:80]!r} appears twice. Merge the two entries.")
            table[key] = value
        return table

    text = read_text(path, fix, max_bytes)
    return _parse(path, "JSON", lambda: json.loads(text, object_pairs_hook=unique_keys))


def read_toml(path: Path, fix: str) -> dict[str, Any]:
    """Return a TOML file's tables."""
    text = read_text(path, fix)
    # tomllib needs memory by the square of a dotted key's parts, so this cannot wait until it is done.
    if re.search(r"(?:\.[\w-]++){1000}", text):
        raise InputError(f"{path}: {_TOO_DEEP}")
    return _parse(path, "TOML", lambda: tomllib.loads(f"{text}\n"))  # so that the last line has a number


def _parse(path: Path, language: str, parser: Callable[[], T]) -> T:
    try:
        document = parser()
    except (json.JSONDecodeError, tomllib.TOMLDecodeError) as error:
        cause = str(error)
        cause = cause if len(cause) < 200 else f"{cause[:100]}…{cause[-60:]}"  # it may quote a key
        raise InputError(f"{path}: is not valid {language}. {cause}. {_SYNTAX_FIXES[language]}") from None
    except ValueError:
        raise InputError(f"{path}: holds a number with thousands of digits. Shorten it.") from None
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None
    if is_too_deep(document):
        raise InputError(f"{path}: {_TOO_DEEP}")
    return document


def is_too_deep(document: object) -> bool:
    """Whether lists and dicts nest beyond `MAX_DEPTH`, which could overflow the stack of later code."""
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(MAX_DEPTH):
        groups = (one.values() if isinstance(one, dict) else one for one in level)
        if not (level := [inner for group in groups for inner in group if isinstance(inner, dict | list)]):
            return False
    return True


def require_format(document: object, path: Path, newest: int) -> None:
    """Refuse a file from a newer release. Call it before validating, which would call new keys unknown."""
    written = document.get("format") if isinstance(document, dict) else None
    if isinstance(written, int) and newest < written < 2**63:
        raise InputError(f"{path}: has format {written}, and this release reads {newest}. Upgrade Harvest.")


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file whole or not at all, making its folder if need be."""
    temporary = path.parent / f".{path.name}.{secrets.token_hex(4)}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.write_bytes(data)
        temporary.replace(path)
    except OSError as error:
        with suppress(OSError):
            temporary.unlink()
        raise InputError(
            f"{path}: cannot be written ({error.strerror}). Choose a folder that you can write to."
        ) from error


def write_json(path: Path, value: object) -> None:
    """Write indented JSON, atomically."""
    write_atomically(path, json.dumps(value, indent=2).encode() + b"\n")
