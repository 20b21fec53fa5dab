"""Reads and writes Harvest's own record of a run: `run.json`, and two compressed files beside it."""

import gzip
import json
import zlib
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from gaft.actions import Action, ActionKind, Element, ElementRef, Point
from gaft.readers.files import ImageFolder, logged_text, read_json_object
from gaft.run import Exchange, Run, RunStatus, Step
from harvest_core.errors import NewerFormatError

RECORD, ELEMENTS, EXCHANGES = "run.json", "observed.json.gz", "exchanges.json.gz"
FORMATS = {RECORD: 1, ELEMENTS: 2, EXCHANGES: 1}
_PLAIN_FIELDS = ("number", "turn", "text", "source", "done", "error", "url", "feedback")
_DEFAULTS = {field.name: field.default for field in fields(Action)}
Item = TypeVar("Item")


class _LazySequence(Sequence[Item]):
    """A sequence that is read from disk when it is first used. Roles get it, so it holds only plain data."""

    @abstractmethod
    def _read(self) -> Sequence[Item]: ...

    @cached_property
    def _items(self) -> Sequence[Item]:
        return self._read()

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __len__(self) -> int:
        return len(self._items)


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


def run_to_json(run: Run) -> bytes:
    """Return the content of `run.json`, in which a frame is its file's name and an action omits defaults."""
    steps = [
        {name: getattr(step, name) for name in _PLAIN_FIELDS}
        | {"before": step.before and step.before.name, "after": step.after and step.after.name}
        | {"actions": [{k: v for k, v in asdict(a).items() if v != _DEFAULTS[k]} for a in step.actions]}
        for step in run.steps
    ]
    head = {name: getattr(run, name) for name in ("instruction", "status", "score", "error", "answer")}
    return json.dumps({"harvest_run": FORMATS[RECORD], **head, "steps": steps}).encode()


def read_run_json(folder: Path, max_steps: int | None, problems: list[str]) -> Run | None:
    """Return the run in `run.json`. Return None if there is none, or if `problems` gains the reason."""
    document = read_json_object(folder / RECORD, problems)
    if "harvest_run" not in document:
        return None
    if document["harvest_run"] != FORMATS[RECORD]:
        problems.append(f"{RECORD} has a newer format than this Harvest reads. Upgrade Harvest")
        return None
    with suppress(LookupError, TypeError, ValueError):
        return _run_from_json(document, folder, max_steps)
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
        document = json.loads(gzip.decompress(path.read_bytes()))
    except (OSError, EOFError, ValueError, zlib.error):
        return None
    if document["format"] > FORMATS[path.name]:
        raise NewerFormatError(path)
    return document


def _action_from_json(given: dict[str, Any]) -> Action:
    point, element = given.get("point"), given.get("element")
    typed: dict[str, Any] = {
        "kind": ActionKind(given["kind"]),
        "keys": tuple(given.get("keys", ())),
        "point": point and Point(**point),
        "element": element and ElementRef(**element),
    }
    return Action(**given | typed)


def _run_from_json(document: Any, folder: Path, max_steps: int | None) -> Run:
    images, place, rows = ImageFolder(folder), folder.resolve(), document["steps"]
    warnings: list[str] = []
    frames_after = images.find_all([row["after"] for row in rows], warnings)
    steps = tuple(
        Step(
            **{name: row[name] for name in _PLAIN_FIELDS},
            actions=tuple(map(_action_from_json, row["actions"])),
            before=images.find(row["before"]),
            after=frames_after[index],
            elements=lazy_elements(images.find(row["before"])),
            exchanges=_StoredExchanges(folder, index),
        )
        for index, row in enumerate(rows)
    )
    return Run(
        path=folder,
        task_id=logged_text(place.name),
        domain=logged_text(place.parent.name),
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
