"""Finds every run under some folders, whichever runner wrote them and however deep they lie."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gaft.errors import MissingPathError
from gaft.readers.files import logged_text, real_path
from gaft.readers.osreward import read_trace
from gaft.readers.osworld import INITIAL_FRAME, LOG, RESULT, read_episodes
from gaft.readers.settings import RunnerSettings, RunnerSettingsFinder
from gaft.readers.tasks import TaskFiles
from gaft.run import Run

_TASK_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}.*", re.IGNORECASE)
_LONE_FRAME = re.compile(rf"({INITIAL_FRAME})\.\w+")


@dataclass(frozen=True)
class FoundRuns:
    """Runs in the order of their paths. Each warning starts with the path that it is about."""

    runs: tuple[Run, ...]
    warnings: tuple[str, ...]


def find_runs(*paths: Path | str, tasks: Path | str | None = None, max_steps: int | None = None) -> FoundRuns:
    """Read all the runs under `paths`. A broken file gives a warning, and the rest is still read.

    `tasks` is a folder of OSWorld's task files. `max_steps` defaults to the value in the runner's args.json.

    Raises:
        FileNotFoundError: one of the paths, or `tasks`, does not exist.
    """
    task_files, finder = TaskFiles(None if tasks is None else Path(tasks)), RunnerSettingsFinder()
    runs: list[Run] = []
    warnings: list[str] = []
    seen: set[Path] = set()
    for root in map(Path, paths):
        if not root.exists():
            raise MissingPathError(f"{root} does not exist. Check the path.")
        for run_path in _candidate_run_paths(root, seen, warnings):
            problems: list[str] = []
            settings = finder.find(run_path, problems)
            try:
                found = list(_read_runs_at(run_path, root, max_steps or settings.max_steps, problems))
            except OSError as error:
                found = []
                problems.append(f"cannot be read: {error.strerror}")
            for run in found:
                runs.append(_without_secrets(_with_task_info(run, task_files, problems), settings))
                problems += runs[-1].warnings
            warnings += [logged_text(f"{run_path}: {problem}") for problem in dict.fromkeys(problems)]
    if tasks is not None and (absent := sorted({run.task_id for run in runs if run.instruction is None})):
        warnings.append(f"{tasks}: no task file for {len(absent)} of the tasks, such as {absent[0]}")
    return FoundRuns(tuple(runs), tuple(warnings))


def _candidate_run_paths(root: Path, seen: set[Path], warnings: list[str]) -> Iterator[Path]:
    """Yield result folders and possible traces, each once, however links and roots overlap."""

    def is_first_visit(path: Path) -> bool:
        known = len(seen)
        seen.add(real_path(path))
        return len(seen) > known

    def warn_unreadable(error: OSError) -> None:
        warnings.append(f"{error.filename}: cannot be read: {error.strerror}")

    if root.is_file():
        yield from filter(is_first_visit, [root.parent if root.name in (LOG, RESULT) else root])
        return
    for name, folders, files in os.walk(root, onerror=warn_unreadable, followlinks=True):
        folder = Path(name)
        if not is_first_visit(folder):
            folders.clear()
            continue
        folders[:] = sorted(child for child in folders if not child.startswith("."))
        # A runner makes the folder first, so a task's empty folder is a run that never got going.
        emptied = not folders and _TASK_ID.fullmatch(folder.name) and set(files) <= {"runtime.log"}
        if LOG in files or RESULT in files or emptied or _has_only_initial_frame(files):
            yield folder
        else:
            traces = (folder / file for file in sorted(files) if file.endswith(".json"))
            yield from filter(is_first_visit, (trace for trace in traces if trace.name != "args.json"))


def _has_only_initial_frame(files: Iterable[str]) -> bool:
    """Whether a folder's files are those of a run that stopped before its first action."""
    frames = [file for file in files if file.endswith((".png", ".jpg"))]
    return len(frames) == 1 and bool(_LONE_FRAME.fullmatch(frames[0])) and "instruction.txt" in files


def _read_runs_at(run_path: Path, root: Path, max_steps: int | None, problems: list[str]) -> Iterator[Run]:
    if run_path.is_dir():
        yield from read_episodes(run_path, max_steps)
    # A trace may keep its images in a folder beside its own.
    elif run := read_trace(run_path, (root if root.is_dir() else root.parent).resolve().parent, problems):
        yield run


def _with_task_info(run: Run, task_files: TaskFiles, problems: list[str]) -> Run:
    """Return the run with the instruction, feasibility and domain from its task file."""

    def is_task(name: str) -> bool:
        return name in task_files or _TASK_ID.fullmatch(name) is not None

    if not is_task(run.task_id) and is_task(run.domain):
        # One fork puts a folder for each attempt under the task's.
        run = replace(run, task_id=run.domain, domain=logged_text(run.path.resolve().parent.parent.name))
    task = task_files.find(run.task_id, run.domain, problems)
    if task is None:
        return run
    # What lies with the run comes first: task files drift between versions.
    feasible = task.feasible if run.feasible is None else run.feasible
    return replace(
        run, instruction=run.instruction or task.instruction, feasible=feasible, domain=task.domain
    )


def _without_secrets(run: Run, settings: RunnerSettings) -> Run:
    if not settings.secrets:
        return run
    redact = settings.redact
    steps = (
        replace(
            step,
            text=redact(step.text),
            source=redact(step.source),
            error=step.error and redact(step.error),
            actions=tuple(replace(action, text=redact(action.text)) for action in step.actions),
        )
        for step in run.steps
    )
    return replace(
        run,
        steps=tuple(steps),
        instruction=run.instruction and redact(run.instruction),
        error=run.error and redact(run.error),
        warnings=tuple(map(redact, run.warnings)),
        answer=run.answer and redact(run.answer),
    )
