"""Analyses many runs on several cores, and caches the comparisons of their frames."""

import contextlib
import hashlib
import json
import os
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import wait
from dataclasses import astuple
from functools import cache
from pathlib import Path
from typing import Any

from gaft.actions import Point
from gaft.facts import RunFacts, analyse, build_run_facts
from gaft.frames import Change
from gaft.languages.normal_form import normalise_run
from gaft.pixels import Region, Size
from gaft.run import Run, Step
from gaft.steps import StepFacts
from harvest_core.errors import InputError
from harvest_core.files import write_atomically
from harvest_core.threads import DaemonPool

# Each worker holds two decoded frames, and beyond this many the disk is the limit.
MAX_WORKERS = 8


def analyse_all(runs: Iterable[Run], *, cache: Path | str | None = None) -> Iterator[RunFacts]:
    """Yield `analyse(run)` for each run, in order.

    With `cache`, a folder, frames are not decoded again until they, the actions or this library change.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Threads suffice: decoding and comparing release the interpreter's lock.
    pool = DaemonPool(min(cores, MAX_WORKERS))
    futures = deque(pool.submit(_analyse_with_cache, cache, run) for run in runs)
    # Python aborts if it exits while a thread is in OpenCV, so this also runs at exit.
    stop = weakref.finalize(pool, lambda: wait([future for future in futures if not future.cancel()]))
    try:
        while futures:
            yield futures[0].result()
            futures.popleft()
    finally:
        stop()


def _analyse_with_cache(folder: Path | str | None, run: Run) -> RunFacts:
    if folder is None:
        return analyse(run)
    run = normalise_run(run)
    entry = Path(folder, f"{_cache_key(run)}.json")
    with contextlib.suppress(OSError, ValueError, TypeError):
        pairs = zip(run.steps, json.loads(entry.read_bytes()), strict=True)
        return build_run_facts(run, tuple(_step_facts_from_row(step, row) for step, row in pairs))
    facts = analyse(run)
    _write_cache_entry(entry, facts.steps)
    return facts


@cache
def _source_digest() -> bytes:
    """Return a hash of GAFT's code, so that a change to a threshold or the format empties the cache."""
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).digest()


def _cache_key(run: Run) -> str:
    steps = [(step.actions, _file_signature(step.before), _file_signature(step.after)) for step in run.steps]
    return hashlib.sha256(_source_digest() + ascii((steps, run.marked_frames)).encode()).hexdigest()[:32]


def _file_signature(path: Path | None) -> tuple[str | int, int, int, int] | None:
    """Return what changes when a file does. Hard links share it, so a replayed run is not analysed anew."""
    with contextlib.suppress(OSError):
        if path is not None:
            status = path.stat()
            if status.st_nlink > 1:  # each further link moves the time of the last change
                return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
            return str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def _write_cache_entry(entry: Path, steps: tuple[StepFacts, ...]) -> None:
    rows = [
        (s.change and astuple(s.change), s.off_screen, s.screen_before, s.screen_after, s.size, s.black)
        for s in steps
    ]
    with contextlib.suppress(InputError):  # a cache that cannot be written costs only time
        write_atomically(entry, json.dumps(rows).encode())


def _step_facts_from_row(step: Step, row: Any) -> StepFacts:
    change, off_screen, before, after, size, black = row
    if change is not None:
        changed, regions, fraction, near, resized, scroll = change
        boxes = tuple(Region(*region) for region in regions)
        change = Change(changed, boxes, fraction, near, resized, scroll and Point(*scroll))
    return StepFacts(step, change, off_screen, before, after, size and Size(*size), black)
