"""Tolerant reading of the small files in a result folder."""

import json
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path

from gaft.pixels import refusal_of

Row = dict[str, object]

# Some runners log whole conversations, images included, on one line.
MAX_LINE_BYTES = 32 * 2**20
MAX_DEPTH = 64
MAX_STEP_NUMBER = 10**6
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")


def read_text(path: Path, problems: list[str]) -> str | None:
    """Return the stripped text of a file; None if there is none, or if `problems` gains the reason."""
    try:
        if not path.is_file():
            if os.path.lexists(path):
                problems.append(f"{path.name} is a folder or a broken link, not a file")
            return None
        if path.stat().st_size > MAX_LINE_BYTES:
            problems.append(f"{path.name} is over the limit of {MAX_LINE_BYTES >> 20} MB")
            return None
        data = path.read_bytes()
    except OSError as error:
        problems.append(f"{path.name} cannot be read: {error.strerror}")
        return None
    return data.decode(json.detect_encoding(data), errors="replace").replace("\r\n", "\n").strip()


def read_object(path: Path, problems: list[str]) -> Row:
    """Return a JSON file's object, or an empty one. A message never quotes the file, which may hold keys."""
    text = read_text(path, problems)
    try:
        document = {} if text is None else json.loads(text)
    except (ValueError, RecursionError):
        problems.append(f"{path.name} is not valid JSON")
        return {}
    if _is_too_deep(document):
        problems.append(f"{path.name} is nested deeper than {MAX_DEPTH} levels")
        return {}
    return document if isinstance(document, dict) else {}


def read_rows(path: Path, problems: list[str]) -> list[Row]:
    """Return the objects of a JSON Lines file. Lines that hold none cost one entry in `problems`."""
    rows: list[Row] = []
    damaged: list[int] = []
    try:
        if not path.is_file():
            problems.append(f"{path.name} is a folder or a broken link, not a file")
            return []
        with path.open("rb") as file:
            if json.detect_encoding(file.peek(4)[:4]).startswith(("utf-16", "utf-32")):
                problems.append(f"{path.name} is UTF-16 or UTF-32; save it as UTF-8")
                return []
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), start=1):
                if len(line) > MAX_LINE_BYTES:
                    limit = f"the limit of {MAX_LINE_BYTES >> 20} MB"
                    problems.append(f"line {number} of {path.name} is over {limit}; reading stopped there")
                    break
                text = line.decode("utf-8-sig", errors="replace").strip()
                if (row := _row(text)) is not None:
                    rows.append(row)
                elif text:
                    damaged.append(number)
    except OSError as error:
        problems.append(f"{path.name} cannot be read: {error.strerror}")
    if damaged:
        more = f" (and {len(damaged) - 1} more)" if damaged[1:] else ""
        problems.append(
            f"line {damaged[0]}{more} of {path.name} is cut off, too deep or not a JSON object; skipped"
        )
    return rows


def _row(text: str) -> Row | None:
    try:
        row = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(row, dict):
        return None
    # Nothing reads the logged conversation, and it can outweigh the rest a thousand times.
    row.pop("messages", None)
    return None if _is_too_deep(row) else row


def _is_too_deep(value: object) -> bool:
    """What `json` only just reads overflows the stack of whatever handles it next."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        groups = (one.values() if isinstance(one, dict) else one for one in level)
        if not (level := [inner for group in groups for inner in group if isinstance(inner, dict | list)]):
            return False
    return True


def step_number(value: object) -> int | None:
    """A logged count of steps. To Python `true` is a number too, and a database has a largest one."""
    return value if type(value) is int and abs(value) <= MAX_STEP_NUMBER else None


def real_path(path: Path) -> Path:
    """`resolve`, which before Python 3.13 raises at a link that leads to itself."""
    return Path(os.path.realpath(path))


def parse_score(text: str) -> float | None:
    """Read an evaluator's printed value, which may be a boolean; None unless it is from 0 to 1."""
    plain = re.sub(r"^([01]),(\d+)$", r"\1.\2", text.lower())
    try:
        score = float({"true": "1", "false": "0"}.get(plain, plain))
    except ValueError:
        return None
    # Similarity metrics can pass 1 by a rounding error.
    return min(score, 1.0) if math.isfinite(score) and 0 <= score <= 1 + 1e-6 else None


def text_of(value: object) -> str:
    """Return a logged value as text that can be printed and stored, which half an emoji cannot."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) if value else ""
    return text.encode(errors="replace").decode()


class Images:
    """The image files of one folder. A name in a log never leads outside it."""

    def __init__(self, folder: Path) -> None:
        paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES)
        self._by_name = {path.name: path for path in paths}
        self._by_stem = {path.stem: path for path in paths}

    def named(self, name: object) -> Path | None:
        """The file of that name or, since images get converted afterwards, of that name in another format."""
        if not isinstance(name, str):
            return None
        last = re.split(r"[/\\]", name)[-1]
        return self._by_name.get(last) or self._by_stem.get(last.rpartition(".")[0])

    def problems_with(self, names: Sequence[object]) -> list[str]:
        """Say which of the named files are missing, and which cannot be read."""
        frames = [self.named(name) for name in names]
        problems = [f"{frame.name} {reason}" for frame in frames if frame and (reason := refusal_of(frame))]
        if missing := [name for name, frame in zip(names, frames, strict=True) if name and frame is None]:
            problems.insert(
                0, f"{len(missing)} of the screenshots are missing, from {text_of(missing[0])[:80]}"
            )
        return problems

    def matching(self, pattern: str) -> list[Path]:
        return [path for stem, path in self._by_stem.items() if re.fullmatch(pattern, stem)]
