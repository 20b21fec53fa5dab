"""Runs the user's command once, in a folder from which its results can be recovered after a kill."""

import contextlib
import fcntl
import json
import os
import shutil
import subprocess
import sys
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from gaft.readers.osworld import RESULT
from harvest.errors import NewerFormatError
from harvest.process import TAIL_BYTES
from harvest.process.janitor import remove_tree
from harvest.progress import Progress
from harvest.rollout.executors.command.results import find_results, store_run, why_unscored
from harvest.rollout.jobs import Job
from harvest.rollout.store import Store
from harvest_core.files import decode
from harvest_core.records import FrozenModel
from ledger.records import RolloutKey, Usage
from splits import Suite, write_suite

FORMAT = 1
FOLDER = "batches"
LOG = "command.log"
SUPERVISOR = Path(__file__).with_name("supervisor.py")


class JobClaim(FrozenModel):
    """A job that was given to the command. It stays on disk for as long as its result may be stored."""

    format: int = FORMAT
    key: RolloutKey
    instruction: str


class CommandBatch:
    """One run of the user's command, and its folder. The jobs share a harness, and name each task once."""

    def __init__(self, state: Path, jobs: Sequence[Job], keys: Mapping[str, str]) -> None:
        self._folder, self._log = state / FOLDER / uuid.uuid4().hex[:12], state / LOG
        self.results = self._folder / "results"
        self.results.mkdir(parents=True)
        (self._folder / "claims").mkdir()
        shutil.copytree(jobs[0].harness_folder, self._folder / "harness", symlinks=True)
        write_suite(Suite(tuple((job.task.domain, job.task.id) for job in jobs)), self._folder / "tasks.json")
        (self._folder / "keys.json").write_text(json.dumps(keys), encoding="utf-8")
        for job in jobs:
            if not job.probe:
                self._claim_path(job).write_text(claim_for(job).model_dump_json(), encoding="utf-8")
        self._supervisor: subprocess.Popen[bytes] | None = None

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

    def wait(self, seconds: float) -> int | None:
        """Wait up to `seconds`, and return the command's exit code, or None if it is still running."""
        assert self._supervisor is not None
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
        if self._supervisor is not None:
            assert self._supervisor.stdin is not None
            self._supervisor.stdin.close()
            self._supervisor.wait()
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
                    store_run(store, claims[task_id].key, claims[task_id].instruction, run, Usage())
        remove_tree(folder)


def _read_claim(path: Path) -> JobClaim:
    document = json.loads(path.read_bytes())
    if document["format"] > FORMAT:
        raise NewerFormatError(path)
    return JobClaim.model_validate(document)
