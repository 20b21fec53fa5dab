"""Bounded reads of the files that people write, and atomic writes of JSON.

The optimizer reads its own files through these too, so that every one is decoded and limited alike.
"""

import json
import re
import secrets
import tomllib
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import webencodings

from harvest_core.errors import InputError

MAX_BYTES = 2 * 2**20
MAX_DEPTH = 64

_CURLY_QUOTES = re.compile("[\u2018\u2019\u201c-\u201e]")
_AS_PYTHON = re.compile(r"True|False|None")
_PART = r"""(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+"""
# tomllib takes quadratic time over the parts of a dotted key.
_DEEP_KEY = re.compile(rf"(?:^\[?\[?|[{{,])[ \t]*+\[?\[?(?:{_PART}\.[ \t]*+){{{MAX_DEPTH}}}", re.MULTILINE)
_KEY = re.compile(rf"[ \t]*(\[[^=#]*\]|{_PART}(?:\.{_PART})*(?==))")
_PLACE = re.compile(r"(.*) \(at (?:line (\d+), column (\d+)|end of document)\)", re.DOTALL)
# What tomllib said or the line holds, and the fix. The first that matches is given.
_COMPLAINTS = {
    r"overwrite|twice|redefine|Duplicate|immutable": "It is given twice. Keep one, or merge the two.",
    r"Unescaped|hex value": "Write the text between single quotes ('), or use / in a path.",
}
_LINES = {
    r"^\s*(//|;)": "Begin a comment with #.",
    r"^\s*\[[^\"'\]]*:|^\s*[\w.-]+:[^\s=\"']+\s*=": 'Put a name with a colon in quotes, as in "openai:NAME".',
    r"^\s*[\w.-]+\s*:|\{\s*\"?\w+\"?\s*:": "Write key = value, with = and not a colon.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true or false, in lower case.",
    r"=\s*(None|null)?\s*(#|$)": "Give it a value, or remove the line.",
    r"=\s*([$€£]|-?\.\d|-?\d+(,\d|\s*[%$€£]))": "Write digits and a point alone, as in 1500 or 0.5.",
    r"[^\]],\s*(\}|$)": "Remove the last comma.",
    r"=\s*\[?\s*(?!true|false)[A-Za-z/~.*]": "Put text between quotes.",
}


def read_text(path: Path, fix: str, max_bytes: int = MAX_BYTES) -> str:
    """`fix` is the advice to give when the file is missing, too large or blank."""
    try:
        if path.is_symlink() and not path.exists():
            raise InputError(f"{path}: is a link to {path.readlink()}, which leads to no file. {fix}")
        with path.open("rb") as stream:
            return read_stream(stream, str(path), fix, max_bytes)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). {fix}") from error


def decode(data: bytes, errors: str = "strict") -> str:
    """Turn bytes into text: as UTF-8, unless a byte-order mark says UTF-16. The mark is dropped."""
    return webencodings.decode(data, "utf-8", errors)[0]


def read_stream(stream: BinaryIO, name: str, fix: str, max_bytes: int = MAX_BYTES) -> str:
    """Text in UTF-8, UTF-16 or UTF-32, with any line ends made plain."""
    data = stream.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise InputError(f"{name}: is larger than {max_bytes / 2**20:g} MiB. {fix}")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}: line {line} is not Unicode text. Save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{name}: holds a zero byte, so it is not plain text. Save it as UTF-8.")
    if not text.strip():
        raise InputError(f"{name}: is empty. {fix}")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path, fix: str, max_bytes: int = MAX_BYTES) -> object:
    text = read_text(path, fix, max_bytes)
    try:
        value = json.loads(text, object_pairs_hook=_unique_keys)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except RecursionError:
        raise too_deep(path) from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}: {error.msg}"
        raise InputError(f"{path}: is not valid JSON ({place}). {_json_slip(error) or fix}") from error
    except ValueError:
        raise InputError(f"{path}: holds a number with thousands of digits. {fix}") from None
    check_depth(value, path)
    return value


def check_depth(value: object, path: Path) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        lists = (
            one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list)
        )
        level = [inner for items in lists for inner in items if isinstance(inner, dict | list)]
    if level:
        raise too_deep(path)


def too_deep(path: Path) -> InputError:
    return InputError(f"{path}: is nested too deeply. Keep it within {MAX_DEPTH} levels.")


def pasted_slip(rest_of_line: str) -> str | None:
    """The fix, if a parser stopped at something that a word processor or a web page put there."""
    first = rest_of_line[:1]
    if rest_of_line.startswith("```"):
        return "Remove the lines of backticks that were copied with it."
    if not first.isascii() and not first.isprintable():
        return f"Delete the invisible character there ({unicodedata.name(first, ascii(first))})."
    if _CURLY_QUOTES.search(rest_of_line):
        return 'Replace the curly quotes on that line with straight ones (").'
    return None


def _json_slip(error: json.JSONDecodeError) -> str | None:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :].partition("\n")[0]
    # From Python 3.13 the error points at the comma, and before that at the bracket.
    if "trailing comma" in error.msg or (before.endswith(",") and rest.startswith(("]", "}"))):
        return "Remove the comma before the closing bracket."
    if rest.startswith(("//", "/*", "#")):
        return "Remove the comment, since JSON has none."
    if rest.startswith("'"):
        return 'Write text between double quotes (").'
    if _AS_PYTHON.match(rest):
        return "Write true, false or null, in lower case."
    if "escape" in error.msg:
        return "Write each backslash twice, or use / in a path."
    return pasted_slip(rest)


def write_json(path: Path, value: object) -> None:
    """Write a file whole or not at all."""
    partial = path.parent / f".{path.name}.{secrets.token_hex(4)}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(json.dumps(value, indent=2).encode() + b"\n")
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise InputError(
            f"{path}: cannot be written ({error.strerror}). Choose a folder that you can write to."
        ) from error


def _unique_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    # By default the last of two equal keys wins, which would silently drop a domain's tasks.
    merged: dict[str, object] = {}
    for key, value in pairs:
        if key in merged:
            raise InputError(f"the key {key[:80]!r} appears twice. Merge the two entries.")
        merged[key] = value
    return merged


def read_toml(path: Path, fix: str) -> dict[str, Any]:
    text = read_text(path, fix)
    if _DEEP_KEY.search(text):
        raise too_deep(path)
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise too_deep(path) from None
    except ValueError as error:
        raise InputError(f"{path}: is not valid TOML {_toml_fault(str(error), text)}") from None
    check_depth(document, path)
    return document


def require_format(document: object, path: Path, newest: int) -> None:
    """Asked first, since a newer file's keys would otherwise be called misspelt."""
    written = document.get("format") if isinstance(document, dict) else None
    if isinstance(written, int) and newest < written < 2**63:
        raise InputError(f"{path}: has format {written}, and this release reads {newest}. Upgrade Harvest.")


def _toml_fault(complaint: str, text: str) -> str:
    if (place := _PLACE.fullmatch(complaint)) is None:
        return "(a number has thousands of digits). Shorten it."
    lines = text.split("\n")
    number = int(place[2] or len(text.rstrip().split("\n")))
    line = lines[number - 1]
    rest, line = line[int(place[3] or 1) - 1 :], line[:1000]
    fixes = [
        *(fix for words, fix in _COMPLAINTS.items() if re.search(words, place[1])),
        pasted_slip(rest) or pasted_slip(line.partition("#")[0]),
        *(fix for slip, fix in _LINES.items() if re.search(slip, line)),
        "Correct that line, or close a quote or bracket that is open above it.",
    ]
    key = f", at {found[1].strip()[:80]}" if (found := _KEY.match(line)) else ""
    return f"(line {number}{key}: {place[1][:200]}). {next(filter(None, fixes))}"
