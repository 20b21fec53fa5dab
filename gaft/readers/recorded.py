"""Harvest's own record of a run: `run.json`, with the bulky parts in two compressed files beside it."""

import gzip
import json
import zlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from gaft.actions import Action, ActionKind, ElementRef, Point
from gaft.elements import Element
from gaft.readers.files import Images, read_object, text_of
from gaft.run import Exchange, Run, RunStatus, Step

RECORD, ELEMENTS, EXCHANGES = "run.json", "observed.json.gz", "exchanges.json.gz"
FORMATS = {RECORD: 1, ELEMENTS: 2, EXCHANGES: 1}
_PLAIN_FIELDS = ("number", "turn", "text", "source", "done", "error", "url", "feedback")
_DEFAULTS = {field.name: field.default for field in fields(Action)}
Item = TypeVar("Item")


class NewerRecordError(ValueError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} has a newer format than this Harvest reads. Upgrade Harvest.")


class Lazy(Sequence[Item]):
    """A sequence that is read from disk when it is first used."""

    @abstractmethod
    def _read(self) -> Sequence[Item]: ...

    @cached_property
    def _items(self) -> Sequence[Item]:
        return self._read()

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Item]:
        return iter(self._items)


@dataclass
class _StoredElements(Lazy[Element]):
    frame: Path

    def _read(self) -> Sequence[Element]:
        return found if isinstance(found := read_elements(self.frame), tuple) else ()


@dataclass
class _StoredExchanges(Lazy[Exchange]):
    folder: Path
    step_index: int

    def _read(self) -> Sequence[Exchange]:
        document = _unpack(self.folder / EXCHANGES)
        return tuple(Exchange(**each) for each in document["steps"][self.step_index]) if document else ()


def record_of(run: Run) -> bytes:
    """The content of `run.json`. Frames go by their names."""
    steps = [
        {name: getattr(step, name) for name in _PLAIN_FIELDS}
        | {"before": step.before and step.before.name, "after": step.after and step.after.name}
        | {"actions": [_without_defaults(action) for action in step.actions]}
        for step in run.steps
    ]
    head = {name: getattr(run, name) for name in ("instruction", "status", "score", "error", "answer")}
    return json.dumps({"harvest_run": FORMATS[RECORD], **head, "steps": steps}).encode()


def read_record(folder: Path, max_steps: int | None, problems: list[str]) -> Run | None:
    """None if the folder has no such record, or if `problems` gains the reason."""
    document = read_object(folder / RECORD, problems)
    if "harvest_run" not in document:
        return None
    if document["harvest_run"] != FORMATS[RECORD]:
        problems.append(f"{RECORD} has a newer format than this Harvest reads. Upgrade Harvest")
        return None
    try:
        return _run(document, folder, max_steps)
    except (LookupError, TypeError, ValueError):
        problems.append(f"{RECORD} is damaged")
        return None


def read_elements(frame: Path) -> tuple[Element, ...] | str | None:
    """What the environment reported with a frame: its elements, or else its accessibility tree."""
    document = _unpack(frame.with_name(ELEMENTS))
    if document is None or frame.name not in document["frames"]:
        return None
    report = document["reports"][document["frames"][frame.name]]
    if isinstance(report, str):
        return report
    return tuple(Element(**dict(zip(document["columns"], row, strict=True))) for row in report)


def elements_on(frame: Path | None) -> Sequence[Element]:
    return () if frame is None else _StoredElements(frame)


def _unpack(path: Path) -> Any:
    """No score rests on these files, so one that is gone or damaged reads as absent."""
    try:
        document = json.loads(gzip.decompress(path.read_bytes()))
    except (OSError, EOFError, ValueError, zlib.error):
        return None
    if document["format"] > FORMATS[path.name]:
        raise NewerRecordError(path)
    return document


def _without_defaults(action: Action) -> dict[str, Any]:
    return {name: value for name, value in asdict(action).items() if value != _DEFAULTS[name]}


def _action(given: dict[str, Any]) -> Action:
    point, element = given.get("point"), given.get("element")
    typed: dict[str, Any] = {
        "kind": ActionKind(given["kind"]),
        "keys": tuple(given.get("keys", ())),
        "point": point and Point(**point),
        "element": element and ElementRef(**element),
    }
    return Action(**given | typed)


def _run(document: Any, folder: Path, max_steps: int | None) -> Run:
    images, place, rows = Images(folder), folder.resolve(), document["steps"]
    steps = tuple(
        Step(
            **{name: row[name] for name in _PLAIN_FIELDS},
            actions=tuple(map(_action, row["actions"])),
            before=images.named(row["before"]),
            after=images.named(row["after"]),
            elements=elements_on(images.named(row["before"])),
            exchanges=_StoredExchanges(folder, index),
        )
        for index, row in enumerate(rows)
    )
    warnings = images.problems_with([row["after"] for row in rows])
    return Run(
        path=folder,
        task_id=text_of(place.name),
        domain=text_of(place.parent.name),
        instruction=document["instruction"],
        status=RunStatus(document["status"]),
        score=document["score"],
        steps=steps,
        max_steps=max_steps,
        feasible=None,
        error=document["error"] or next(iter(warnings), None),
        warnings=tuple(warnings),
        answer=document["answer"],
    )
