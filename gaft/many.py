"""Analyse many runs on several cores, remembering what their frames showed."""

import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from functools import cache, partial
from pathlib import Path
from typing import Any

from gaft.actions import Point
from gaft.facts import RunFacts, facts_from
from gaft.frames import Change
from gaft.pixels import Size
from gaft.regions import Region
from gaft.run import Run, Step
from gaft.steps import StepFacts, align_steps

# Each worker holds two decoded frames, and beyond this many the disk is the limit.
MAX_WORKERS = 8


def analyse_all(runs: Iterable[Run], *, cache: Path | str | None = None) -> Iterator[RunFacts]:
    """Yield `analyse(run)` for each run, in order.

    With `cache`, a folder, frames are not decoded again until they, the actions or this library change.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Threads suffice: decoding and comparing release the interpreter's lock.
    pool = ThreadPoolExecutor(min(cores, MAX_WORKERS))
    try:
        yield from pool.map(partial(_analyse, None if cache is None else Path(cache)), runs)
    finally:
        pool.shutdown(cancel_futures=True)


def _analyse(folder: Path | None, run: Run) -> RunFacts:
    entry = None if folder is None else folder / f"{_key(run)}.json"
    steps = None if entry is None else _load(entry, run)
    if steps is None:
        steps = tuple(align_steps(run))
        if entry is not None:
            _save(entry, steps)
    return facts_from(run, steps)


@cache
def _library_version() -> bytes:
    """The cache's format and every threshold are in these files, so an edit to either starts afresh."""
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).digest()


def _key(run: Run) -> str:
    steps = [(step.actions, _stamp(step.before), _stamp(step.after)) for step in run.steps]
    return hashlib.sha256(_library_version() + ascii(steps).encode()).hexdigest()[:32]


def _stamp(path: Path | None) -> tuple[str, int, int, int] | None:
    try:
        status = None if path is None else path.stat()
    except OSError:
        return None
    if path is None or status is None:
        return None
    changed = status.st_ctime_ns if status.st_nlink == 1 else 0  # each further hard link moves it
    return str(path.absolute()), status.st_size, status.st_mtime_ns, changed


def _save(entry: Path, steps: tuple[StepFacts, ...]) -> None:
    rows = [
        (s.change and astuple(s.change), s.off_screen, s.screen_before, s.screen_after, s.size) for s in steps
    ]
    # A cache that cannot be written costs only time.
    with contextlib.suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        partial_file = entry.with_name(f"{uuid.uuid4().hex}.partial")
        partial_file.write_text(json.dumps(rows), encoding="ascii")
        partial_file.replace(entry)


def _load(entry: Path, run: Run) -> tuple[StepFacts, ...] | None:
    try:
        return tuple(_step(*pair) for pair in zip(run.steps, json.loads(entry.read_bytes()), strict=True))
    except (OSError, ValueError, TypeError):
        return None


def _step(step: Step, row: Any) -> StepFacts:
    change, off_screen, before, after, size = row
    if change is not None:
        changed, regions, fraction, near, resized, scroll = change
        boxes = tuple(Region(*region) for region in regions)
        change = Change(changed, boxes, fraction, near, resized, scroll and Point(*scroll))
    return StepFacts(step, change, off_screen, before, after, size and Size(*size))
