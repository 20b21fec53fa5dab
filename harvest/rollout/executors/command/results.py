"""What somebody else's runner wrote, as rollouts."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from gaft import Run, RunStatus, read_run
from gaft.readers.osworld import LOG, RESULT
from gaft.readers.settings import RunnerSettingsFinder
from harvest.models.keys import redact_keys
from harvest.rollout.store import RECEIPT, Store, files_in
from ledger.records import Rollout, RolloutKey, Usage

_TEXT = (".jsonl", ".json", ".txt", ".log", ".html")


def find_results(
    root: Path, task_ids: Collection[str], marks: Collection[str] = (LOG, RESULT)
) -> dict[str, Run]:
    """Runs whose folders hold one of `marks`. Of several tries at a task, the first that has a score."""
    found: dict[str, Run] = {}
    for name, folders, files in os.walk(root):
        folders.sort()
        folder = Path(name)
        # One fork puts a folder for each try under the task's.
        task_id = next((part for part in (folder.name, folder.parent.name) if part in task_ids), None)
        if task_id and any(mark in files for mark in marks) and objection(found.get(task_id)):
            try:
                found[task_id] = read_run(folder)
            except OSError:  # the runner is emptying it
                continue
    return found


def objection(run: Run | None) -> str | None:
    """Why this is no score."""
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
    return store.take_in(rollout, _files(run, instruction))


def _files(run: Run, instruction: str) -> Iterator[tuple[str, bytes]]:
    """Keys are struck now, since the args.json that names them stays behind."""
    settings = RunnerSettingsFinder().find(run.path, [])
    for name, content in files_in(run.path):
        if name.endswith(_TEXT) and name != RECEIPT:
            text = redact_keys(settings.redact(content.decode(errors="surrogateescape")))
            yield name, text.encode(errors="surrogateescape")
        elif name != RECEIPT:
            yield name, content
    if instruction and not (run.path / "instruction.txt").exists():
        yield "instruction.txt", instruction.encode(errors="replace")
