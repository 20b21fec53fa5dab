"""Reads the result folders that the user's runner wrote, and stores them as rollouts."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from gaft import Run, RunStatus, read_run
from gaft.readers.osworld import LOG, RESULT
from gaft.readers.settings import RunnerSettingsFinder
from harvest.models.keys import redact_keys
from harvest.records import to_valid_utf8
from harvest.rollout.store import RECEIPT, Store, files_in
from harvest_core.files import decode
from ledger.records import Rollout, RolloutKey, Usage

_TEXT_SUFFIXES = (".jsonl", ".json", ".txt", ".log", ".html")


def find_results(
    root: Path, task_ids: Collection[str], marker_files: Collection[str] = (LOG, RESULT)
) -> dict[str, Run]:
    """Return each task's run, from a folder that holds a marker file. Of several, the first with a score."""
    found: dict[str, Run] = {}
    for name, folders, files in os.walk(root):
        folders.sort()
        folder = Path(name)
        # One fork of OSWorld puts a folder for each try under the task's.
        task_id = next((part for part in (folder.name, folder.parent.name) if part in task_ids), None)
        if task_id and any(marker in files for marker in marker_files) and why_unscored(found.get(task_id)):
            try:
                found[task_id] = read_run(folder)
            except OSError:  # the runner is emptying it
                continue
    return found


def why_unscored(run: Run | None) -> str | None:
    """Return why a run's score cannot be used, or None if it can."""
    if run is None:
        return "Your runner left no result for it."
    # A runner's error line looks the same for a lost machine as for a harness that raised.
    if run.status is RunStatus.crashed and not run.score:
        error = RunnerSettingsFinder().find(run.path, []).redact(run.error or "")
        return f"Your runner logged an error: {error}"
    if run.score is None:
        return f"Your runner did not score it: {run.error or f'there is no {RESULT}'}."
    return None


def store_run(store: Store, key: RolloutKey, instruction: str, run: Run, usage: Usage) -> Rollout:
    """Copy a scored run into the store as the rollout of `key`."""
    assert run.score is not None
    times = [path.stat().st_mtime for path in run.path.iterdir() if path.is_file()]
    rollout = Rollout(
        **key.model_dump(),
        status="completed",
        score=run.score,
        steps=len(run.steps),
        seconds=max(times) - min(times),
        usage=usage,
        error=None,
        path="",
    )
    return store.take_in(rollout, _redacted_files(run, instruction))


def _redacted_files(run: Run, instruction: str) -> Iterator[tuple[str, bytes]]:
    """Yield a run's files with API keys removed, since the args.json that names them is not stored."""
    settings = RunnerSettingsFinder().find(run.path, [])
    for name, content in files_in(run.path):
        if name.endswith(_TEXT_SUFFIXES) and name != RECEIPT:
            yield name, redact_keys(settings.redact(decode(content, "replace"))).encode()
        elif name != RECEIPT:
            yield name, content
    if instruction and not (run.path / "instruction.txt").exists():
        yield "instruction.txt", to_valid_utf8(instruction).encode()
