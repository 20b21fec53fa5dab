"""Reads and writes Harvest's own record of a run: `run.json`, and two compressed files beside it."""

import gzip
import json
import zlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from gaft.actions import Action, ActionKind, Element, ElementRef
from gaft.arms import with_settings
from gaft.languages import parse_actions
from gaft.languages.arguments import as_point, as_text
from gaft.readers.files import MAX_STEP_NUMBER, ImageFolder, as_object, logged_text, read_json_object
from gaft.run import EndedBy, Exchange, Run, RunStatus, Step, Stop, last_answer
from harvest_core.errors import NewerFormatError
from harvest_core.files import to_valid_utf8

RECORD, ELEMENTS, EXCHANGES = "run.json", "observed.json.gz", "exchanges.json.gz"
FORMATS = {RECORD: 1, ELEMENTS: 2, EXCHANGES: 1}
_PLAIN_FIELDS = ("number", "turn", "text", "source", "done", "error", "url", "feedback")
_DEFAULTS = {field.name: field.default for field in fields(Action)}
_TYPE_NAMES = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}
Item = TypeVar("Item")


class _LazySequence(Sequence[Item]):
    """A sequence that is read from disk when it is used. Roles get it, so it holds only plain data."""

    @abstractmethod
    def _read(self) -> Sequence[Item]: ...

    def __getitem__(self, index: Any) -> Any:
        return self._read()[index]

    def __iter__(self) -> Iterator[Item]:
        return iter(self._read())

    def __len__(self) -> int:
        return len(self._read())


@dataclass
class _StoredElements(_LazySequence[Element]):
    frame: Path

    def _read(self) -> Sequence[Element]:
        return found if isinstance(found := read_elements(self.frame), tuple) else ()


@dataclass
class _StoredExchanges(_LazySequence[Exchange]):
    folder: Path
    step_index: int

    def _read(self) -> Sequence[Exchange]:
        document = _read_gzipped_json(self.folder / EXCHANGES)
        return tuple(Exchange(**each) for each in document["steps"][self.step_index]) if document else ()


def run_to_json(run: Run, **more: object) -> bytes:
    """Return the content of `run.json`, in which a frame is its file's name and an action omits defaults."""
    steps = [
        {name: getattr(step, name) for name in _PLAIN_FIELDS}
        | {"before": step.before and step.before.name, "after": step.after and step.after.name}
        | {"actions": [{k: v for k, v in asdict(a).items() if v != _DEFAULTS[k]} for a in step.actions]}
        for step in run.steps
    ]
    head = {name: getattr(run, name) for name in ("instruction", "status", "score", "error", "answer")}
    return json.dumps({"harvest_run": FORMATS[RECORD], **head, **more, "steps": steps}).encode()


def read_run_json(folder: Path, max_steps: int | None, problems: list[str]) -> Run | None:
    """Return the run in `run.json`. Return None if there is none, or if `problems` gains the reason."""
    document = read_json_object(folder / RECORD, problems)
    if "harvest_run" not in document:
        return None
    try:
        if _count(document, "harvest_run", FORMATS[RECORD]) != FORMATS[RECORD]:
            problems.append(f"{RECORD} has a newer format than this Harvest reads. Upgrade Harvest")
            return None
        return _run_from_json(document, folder, max_steps)
    except _WrongValueError as error:
        problems.append(f"{RECORD} is damaged: {error}")
    except (AttributeError, LookupError, TypeError, ValueError):
        problems.append(f"{RECORD} is damaged")
    return None


def read_elements(frame: Path) -> tuple[Element, ...] | str | None:
    """Return what the environment reported with a frame: its elements, or else its accessibility tree."""
    document = _read_gzipped_json(frame.with_name(ELEMENTS))
    if document is None or frame.name not in document["frames"]:
        return None
    report = document["reports"][document["frames"][frame.name]]
    if isinstance(report, str):
        return report
    return tuple(Element(**dict(zip(document["columns"], row, strict=True))) for row in report)


def lazy_elements(frame: Path | None) -> Sequence[Element]:
    return () if frame is None else _StoredElements(frame)


def _read_gzipped_json(path: Path) -> Any:
    """Return the file's content, or None if it is gone or damaged: no score depends on it."""
    try:
        document = _parse_gzipped_json(path.read_bytes())
    except (OSError, EOFError, ValueError, zlib.error):
        return None
    if document["format"] > FORMATS[path.name]:
        raise NewerFormatError(path)
    return document


@lru_cache(maxsize=16)
def _parse_gzipped_json(content: bytes) -> Any:
    """Parse a file once for all the steps of its run, without holding every run's in memory."""
    return json.loads(gzip.decompress(content))


class _WrongValueError(ValueError):
    pass


def _field(given: object, name: str, kind: type, default: Any = None) -> Any:
    """Return a field that may be absent or null. Other people's programs write these files too."""
    value = as_object(given).get(name)
    if value is None:
        return default
    if issubclass(kind, StrEnum):
        if value not in list(kind):
            raise _WrongValueError(f"`{name}` should be one of {', '.join(kind)}")
        return kind(str(value))
    if kind is int and isinstance(value, float) and value.is_integer():
        return int(value)
    if type(value) is not kind and (type(value), kind) != (int, float):
        raise _WrongValueError(f"`{name}` should be {_TYPE_NAMES[kind]}")
    return to_valid_utf8(value) if isinstance(value, str) else value


def _count(given: object, name: str, default: int | None = None) -> Any:
    value = _field(given, name, int, default)
    if value is not None and not 0 <= value <= MAX_STEP_NUMBER:
        raise _WrongValueError(f"`{name}` should be from 0 to {MAX_STEP_NUMBER:,}")
    return value


def _action_from_json(given: dict[str, Any]) -> Action:
    point, element = _field(given, "point", dict), _field(given, "element", dict)
    typed: dict[str, Any] = {
        "kind": _field(given, "kind", ActionKind, ActionKind.code),
        "keys": tuple(map(as_text, _field(given, "keys", list, ()))),
        "point": point and as_point(point["x"], point["y"]),
        "element": element and ElementRef(**{name: as_text(text) for name, text in element.items()}),
    }
    plain = {
        name: _field(given, name, type(_DEFAULTS[name]), _DEFAULTS[name]) for name in given.keys() - typed
    }
    return Action(**plain, **typed)


def _steps_from_json(rows: list[Any], folder: Path, warnings: list[str]) -> Iterator[Step]:
    # The screen after a step is the one before the next, so a writer may name only one of the two.
    around = [{}, *map(dict, rows), {}]
    befores = [row.get("before", around[index].get("after")) for index, row in enumerate(around[1:-1])]
    afters = [row.get("after", around[index + 2].get("before")) for index, row in enumerate(around[1:-1])]
    images = ImageFolder(folder)
    frames_after = images.find_all(afters, warnings)
    for index, row in enumerate(rows):
        source, actions = _field(row, "source", str), _field(row, "actions", list)
        if source is None and actions is None:
            raise _WrongValueError(f"step {index + 1} has neither `source` nor `actions`")
        before = images.find(befores[index])
        yield Step(
            number=index + 1,
            turn=_count(row, "turn", index + 1),
            source=logged_text(actions) if source is None else source,
            actions=parse_actions(source) if actions is None else tuple(map(_action_from_json, actions)),
            before=before,
            after=frames_after[index],
            done=_field(row, "done", bool, False),
            error=_field(row, "error", str),
            **{name: _field(row, name, str, "") for name in ("text", "url", "feedback")},
            elements=lazy_elements(before),
            exchanges=_StoredExchanges(folder, index),
        )


def _run_from_json(document: Any, folder: Path, max_steps: int | None) -> Run:
    place = folder.resolve()
    warnings: list[str] = []
    steps = tuple(_steps_from_json(_field(document, "steps", list) or document["steps"], folder, warnings))
    score, error = _field(document, "score", float), _field(document, "error", str)
    if score is not None and not 0 <= score <= 1:
        raise _WrongValueError("`score` should be from 0 to 1")
    status = RunStatus.crashed if error else RunStatus.unscored if score is None else RunStatus.scored
    ended_by = _field(document, "ended_by", EndedBy)
    run = Run(
        path=folder,
        task_id=_field(document, "task_id", str) or logged_text(place.name),
        domain=_field(document, "domain", str) or logged_text(place.parent.name),
        instruction=_field(document, "instruction", str),
        status=_field(document, "status", RunStatus, status),
        score=score,
        steps=steps,
        max_steps=_count(document, "max_steps") or max_steps,
        feasible=_field(document, "feasible", bool),
        error=error or next(iter(warnings), None),
        warnings=tuple(warnings),
        answer=_field(document, "answer", str) if "answer" in document else last_answer(steps),
        model=_field(document, "model", str),
        stop=ended_by and Stop(ended_by, error or ""),
        marked_frames=_field(document, "marked_frames", bool, False),
    )
    return with_settings(run, _field(document, "settings", dict, {}))
