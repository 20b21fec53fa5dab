"""Runs the user's command once, in a folder from which its results are read, even after a kill."""

import contextlib
import fcntl
import json
import os
import shutil
import subprocess
import sys
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from gaft import Run, RunStatus, read_run
from gaft.readers.discovery import find_runner_settings
from gaft.readers.osworld import LOG, RESULT
from harvest.errors import NewerFormatError
from harvest.models.keys import redact_keys
from harvest.process import TAIL_BYTES
from harvest.process.janitor import remove_tree
from harvest.progress import Progress
from harvest.records import to_valid_utf8
from harvest.rollout.jobs import Job
from harvest.rollout.store import RECEIPT, Store, files_in
from harvest_core.files import decode
from harvest_core.records import FrozenModel
from ledger.records import Rollout, RolloutKey, Usage
from splits import Suite, write_suite

FORMAT = 1
FOLDER = "batches"
SUPERVISOR = Path(__file__).with_name("supervisor.py")


class JobClaim(FrozenModel):
    """A job that was given to the command. It stays on disk for as long as its result may be stored."""

    format: int = FORMAT
    key: RolloutKey
    instruction: str


class CommandBatch:
    """One run of the user's command, and its folder. The jobs share a harness, and name each task once."""

    def __init__(self, state: Path, jobs: Sequence[Job], keys: Mapping[str, str]) -> None:
        self._folder, self._log = state / FOLDER / uuid.uuid4().hex[:12], state / "command.log"
        self.results = self._folder / "results"
        self.results.mkdir(parents=True)
        (self._folder / "claims").mkdir()
        shutil.copytree(jobs[0].harness_folder, self._folder / "harness", symlinks=True)
        write_suite(Suite(tuple((job.task.domain, job.task.id) for job in jobs)), self._folder / "tasks.json")
        (self._folder / "keys.json").write_text(json.dumps(keys), encoding="utf-8")
        for job in jobs:
            if not job.probe:
                self._claim_path(job).write_text(claim_for(job).model_dump_json(), encoding="utf-8")
        self._running = contextlib.ExitStack()

    def start(self, command: str, folder: str, variables: Mapping[str, str]) -> None:
        paths = {
            "HARVEST_HARNESS": self._folder / "harness",
            "HARVEST_TASKS": self._folder / "tasks.json",
            "HARVEST_KEYS": self._folder / "keys.json",
            "HARVEST_RESULTS": self.results,
        }
        with self._log.open("ab") as log, (self._folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # the supervisor holds it until the command has gone
            self._log_start = log.tell()
            self._supervisor = subprocess.Popen(
                [sys.executable, "-I", "-S", str(SUPERVISOR), command, str(self._folder / "stamp")],
                cwd=folder,
                env={**variables, **{name: str(path) for name, path in paths.items()}},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        self._running.enter_context(self._supervisor)  # leaving it closes its input, and waits for its end

    def wait(self, seconds: float) -> int | None:
        """Wait up to `seconds`, and return the command's exit code, or None if it is still running."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._supervisor.wait(seconds)
        return self._supervisor.returncode

    def output_tail(self) -> str:
        with self._log.open("rb") as log:
            log.seek(max(self._log_start, log.seek(0, os.SEEK_END) - TAIL_BYTES // 4))
            return decode(log.read(), "replace").strip()

    def release_claim(self, job: Job) -> None:
        self._claim_path(job).unlink(missing_ok=True)

    def close(self) -> None:
        """End the command, and remove the folder unless a claim is left for `recover_batches`."""
        self._running.close()
        if not any((self._folder / "claims").iterdir()):
            remove_tree(self._folder)

    def _claim_path(self, job: Job) -> Path:
        return self._folder / "claims" / f"{job.key.id}.json"


def claim_for(job: Job) -> JobClaim:
    return JobClaim(key=job.key, instruction=str(job.task.spec.get("instruction", "")))


def recover_batches(store: Store, progress: Progress) -> None:
    """Store the results that were finished before a kill. A later one may have had no gateway to call."""
    for folder in sorted((store.state / FOLDER).glob("*/")):
        with (folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                progress.note("Waiting for your runner, which an earlier Harvest started, to end.")
                fcntl.flock(lock, fcntl.LOCK_EX)
        if (stamp := folder / "stamp").exists():
            claims = {claim.key.task_id: claim for claim in map(_read_claim, folder.glob("claims/*.json"))}
            for task_id, run in find_results(folder / "results", claims).items():
                if not why_unscored(run) and (run.path / RESULT).stat().st_mtime < stamp.stat().st_mtime:
                    store_run(store, claims[task_id], run, Usage())
        remove_tree(folder)


def _read_claim(path: Path) -> JobClaim:
    if (document := json.loads(path.read_bytes()))["format"] > FORMAT:
        raise NewerFormatError(path)
    return JobClaim.model_validate(document)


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
            with contextlib.suppress(OSError):  # the runner is emptying it
                found[task_id] = read_run(folder)
    return found


def why_unscored(run: Run | None) -> str | None:
    """Return why a run's score cannot be used, or None if it can."""
    if run is None:
        return "Your runner left no result for it."
    # A runner's error line looks the same for a lost machine as for a harness that raised.
    if run.status is RunStatus.crashed and not run.score:
        error = find_runner_settings(run.path, [], {}).redact(run.error or "")
        return f"Your runner logged an error: {error}"
    if run.score is None:
        return f"Your runner did not score it: {run.error or f'there is no {RESULT}'}."
    return None


def store_run(store: Store, claim: JobClaim, run: Run, usage: Usage) -> Rollout:
    """Copy a scored run into the store as the rollout of the claimed job."""
    assert run.score is not None
    times = [path.stat().st_mtime for path in run.path.iterdir() if path.is_file()]
    rollout = Rollout(
        **claim.key.model_dump(),
        status="completed",
        score=run.score,
        steps=len(run.steps),
        seconds=max(times) - min(times),
        usage=usage,
        error=None,
        path="",
    )
    return store.take_in(rollout, _redacted_files(run, claim.instruction))


def _redacted_files(run: Run, instruction: str) -> Iterator[tuple[str, bytes]]:
    """Yield a run's files with API keys removed, since the args.json that names them is not stored."""
    settings = find_runner_settings(run.path, [], {})
    for name, content in files_in(run.path):
        if name.endswith((".jsonl", ".json", ".txt", ".log", ".html")) and name != RECEIPT:
            yield name, redact_keys(settings.redact(decode(content, "replace"))).encode()
        elif name != RECEIPT:
            yield name, content
    if instruction and not (run.path / "instruction.txt").exists():
        yield "instruction.txt", to_valid_utf8(instruction).encode()
