"""Finds every run under some folders, and completes each from its task file and its runner's args.json."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from gaft.arms import with_settings
from gaft.endings import settle_ending
from gaft.errors import MissingPathError
from gaft.languages.normal_form import normalise_run
from gaft.readers.files import (
    MAX_FOLDER_DEPTH,
    JsonObject,
    as_step_number,
    files_under,
    logged_text,
    read_json_object,
    real_path,
)
from gaft.readers.formats import LOG_SUFFIXES, Place, is_part_of_a_folder, read_place
from gaft.readers.osworld import TASK_ID, parse_task_info, parse_task_setup
from gaft.readers.score_table import read_score_table
from gaft.readers.timeline import task_folder
from gaft.readers.unknown import warn_of_unread
from gaft.run import ROLLOUT_FORMAT, Run

# From a task's folder: an attempt, the task, the domain, a trial, and a model's name with a slash in it.
LEVELS_UP = 6
MIN_SECRET_CHARS = 6
_SECRET_NAME = re.compile(r"key|token|secret|passw|credential|auth", re.IGNORECASE)
_IN_URL = re.compile(
    r"://[^/:@\s]*:([^/@\s]+)@|[?&](?=[\w-]*(?:key|token|sig))[\w-]*+=([^&\s]+)", re.IGNORECASE
)


@dataclass(frozen=True)
class FoundRuns:
    """Runs in the order of their paths. Each warning starts with the path that it is about."""

    runs: tuple[Run, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class RunnerSettings:
    max_steps: int | None = None
    secrets: tuple[str, ...] = field(default=(), repr=False)
    arguments: JsonObject = field(default_factory=dict, repr=False)
    """The content of the nearest args.json."""

    def redact(self, text: str) -> str:
        """Replace each secret in the text, as error messages and agents may repeat them."""
        for secret in self.secrets:
            text = text.replace(secret, "[secret]")
        return text


def find_runs(
    *paths: Path | str,
    tasks: Path | str | None = None,
    max_steps: int | None = None,
    scores: Path | str | None = None,
) -> FoundRuns:
    """Read all the runs under `paths`. A broken file gives a warning, and the rest is still read.

    `tasks` is a folder of OSWorld's task files. `max_steps` defaults to the value in the runner's args.json.
    `scores` is a CSV or JSON file with scores that the logs lack; a faulty one raises ValueError.
    A path that does not exist raises FileNotFoundError.
    """
    task_files = {} if tasks is None else _find_task_files(Path(tasks))
    table = None if scores is None else read_score_table(Path(scores))
    settings_by_folder: dict[Path, RunnerSettings] = {}
    runs: list[Run] = []
    warnings: list[str] = []
    unread: list[Path] = []
    seen = {real_path(Path(scores))} if scores else set()
    for root in map(Path, paths):
        if not root.exists():
            raise MissingPathError(f"{root} does not exist. Check the path.")
        for place in _walk(root, seen, warnings):
            problems: list[str] = []
            settings = find_runner_settings(place.folder, problems, settings_by_folder)
            found = read_place(place, max_steps or settings.max_steps, warnings)
            warnings += [f"{place.folder}: {problem}" for problem in problems]
            unread += [place.folder] if not found and place.looks_like_a_run else []
            for run in found:
                problems = []
                completed = with_settings(_with_task_info(run, task_files, problems), settings.arguments)
                completed = replace(completed, max_steps=max_steps or run.max_steps or settings.max_steps)
                completed = completed if run.format == ROLLOUT_FORMAT else normalise_run(completed)
                runs.append(settle_ending(_without_secrets(completed, settings)))
                warnings += [f"{run.path}: {problem}" for problem in (*problems, *runs[-1].warnings)]
    # A task's folder may hold only its result, and have the log in a folder within.
    owned = {task_folder(run.path) for run in runs if run.steps and run.path.is_file()}
    runs = [run for run in runs if run.path not in owned]
    if tasks is not None and (absent := sorted({run.task_id for run in runs if run.instruction is None})):
        warnings.append(f"{tasks}: no task file for {len(absent)} of the tasks, such as {absent[0]}")
    if runs:
        warnings += warn_of_unread(unread, runs)
        runs = table.apply(runs, warnings) if table else runs
    return FoundRuns(tuple(runs), tuple(map(logged_text, dict.fromkeys(warnings))))


def _walk(root: Path, seen: set[Path], warnings: list[str]) -> Iterator[Place]:
    """Yield each folder with its files, once, however links and roots overlap."""

    def is_first_visit(path: Path) -> bool:
        known = len(seen)
        seen.add(real_path(path))
        return len(seen) > known

    def warn_unreadable(error: OSError) -> None:
        warnings.append(f"{error.filename}: cannot be read: {error.strerror}")

    def unseen(folder: Path, files: list[str]) -> list[str]:
        return [name for name in files if not name.endswith(LOG_SUFFIXES) or is_first_visit(folder / name)]

    if root.is_file() and not is_part_of_a_folder(root):
        yield Place(root.parent, unseen(root.parent, [root.name]), [], root.parent)
        return
    root = root.parent if root.is_file() else root
    for name, folders, files in os.walk(root, onerror=warn_unreadable, followlinks=True):
        folder = Path(name)
        if not is_first_visit(folder):
            folders.clear()
            continue
        if folders and len(folder.parts) - len(root.parts) == MAX_FOLDER_DEPTH:
            warnings.append(f"{root}: folders over {MAX_FOLDER_DEPTH} levels deep are not read")
            folders.clear()
        folders[:] = sorted(child for child in folders if not child.startswith("."))
        # macOS leaves a `._NAME` beside each file that it archives.
        yield Place(folder, unseen(folder, sorted(n for n in files if not n.startswith("."))), folders, root)


def _find_task_files(folder: Path) -> dict[str, list[Path]]:
    """Return the `<task-id>.json` files at any depth under a folder, by id."""
    if not folder.is_dir():
        raise MissingPathError(f"{folder} is not a folder of task files. Check the path.")
    paths: dict[str, list[Path]] = {}
    for path in sorted(file for file in files_under(folder) if file.suffix == ".json"):
        paths.setdefault(path.stem, []).append(path)
    return paths


def _with_task_info(run: Run, task_files: dict[str, list[Path]], problems: list[str]) -> Run:
    """Return the run with the instruction, feasibility and domain from its task file."""
    is_task, in_task = (name in task_files or TASK_ID.fullmatch(name) for name in (run.task_id, run.domain))
    if in_task and not is_task:
        # One fork puts a folder for each attempt under the task's.
        run = replace(run, task_id=run.domain, domain=logged_text(run.path.resolve().parent.parent.name))
    # If two suites have the task, the run's domain decides.
    for path in sorted(task_files.get(run.task_id, ()), key=lambda path: path.parent.name != run.domain):
        instruction, feasible = parse_task_info(document := read_json_object(path, problems))
        if instruction is not None:
            # What lies with the run comes first: task files drift between versions.
            instruction = run.instruction or instruction
            feasible = feasible if run.feasible is None else run.feasible
            run = replace(run, setup=parse_task_setup(document))
            return replace(run, instruction=instruction, feasible=feasible, domain=path.parent.name)
    return run


def find_runner_settings(run: Path, problems: list[str], cache: dict[Path, RunnerSettings]) -> RunnerSettings:
    """Return the nearest step limit at or above a run, and the secrets of every args.json there."""
    run = real_path(run)
    folders = [run, *run.parents][: LEVELS_UP + 1]
    for folder in folders:
        if folder not in cache:
            arguments = read_json_object(folder / "args.json", problems)
            limit = as_step_number(arguments.get("max_steps"))
            cache[folder] = RunnerSettings(limit, tuple(_find_secrets("", arguments)), arguments)
    found = [cache[folder] for folder in folders]
    secrets = {secret for each in found for secret in each.secrets if len(secret) >= MIN_SECRET_CHARS}
    limit = next((each.max_steps for each in found if each.max_steps and each.max_steps > 0), None)
    nearest = next((each.arguments for each in found if each.arguments), {})
    return RunnerSettings(limit, tuple(sorted(secrets, key=len, reverse=True)), nearest)


def _find_secrets(name: str, value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _find_secrets(f"{name}.{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _find_secrets(name, inner)
    # "password" is OSWorld's published default, and redacting the word would garble instructions.
    elif isinstance(value, str) and value != "password":
        if _SECRET_NAME.search(name):
            yield value
        yield from ("".join(groups) for groups in _IN_URL.findall(value))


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
            url=redact(step.url),
            feedback=redact(step.feedback),
            notes={name: redact(text) for name, text in step.notes.items()},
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
        setup=replace(run.setup, steps=tuple(map(redact, run.setup.steps))),
        model=run.model and redact(run.model),
        settings={name: redact(value) for name, value in run.settings.items()},
        stop=run.stop and replace(run.stop, reason=redact(run.stop.reason)),
    )
