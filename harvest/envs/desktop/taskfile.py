"""Reads a desktop task file."""

import re
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from harvest.envs import task_files
from harvest.envs.task_files import Cell, Fixture, Group, Name, OneOfTable, Pattern, RelativePath
from harvest.errors import InputError
from harvest.validation import validate_document
from harvest_core.files import read_toml, require_format
from harvest_core.records import FrozenModel

SHIPPED = Path(__file__).parent / "tasks"
CellAddress = Annotated[str, Field(pattern=r"^[A-Z]{1,3}[1-9][0-9]{0,5}$")]
_ESCAPES: dict[str, Callable[[str], str]] = {
    "matches": re.escape,
    "bash": shlex.quote,
    "python": repr,
    "action": repr,
}


class SetupStep(OneOfTable):
    """An application to open, or a script to run, before the episode."""

    ONE_OF = ("open", "bash")
    open: list[str] | None = Field(default=None, min_length=1)
    """A command that opens a window, as a list of words."""
    window: str = ""
    """Text in the title of the window to wait for."""
    bash: str | None = None
    """A script to run."""


class Check(OneOfTable):
    """One [[verifier]] table: what must hold of a file, or a script that must succeed."""

    ONE_OF = ("file", "python")
    file: RelativePath | None = None
    """A path that must exist. A folder's ends with `/`."""
    absent: bool | None = None
    """The path must not exist."""
    text: str | None = None
    """The file's lines must be these, apart from trailing white space."""
    matches: Pattern | None = None
    """The file must have a match of this regular expression."""
    same_as: RelativePath | None = None
    """The file must have the bytes that this path had at the start."""
    sheets: list[str] | None = None
    """The workbook must have exactly these sheets."""
    sheet: str | None = None
    """The sheet that `rows`, `formulas` and `bold` read. By default, the first."""
    rows: list[list[Cell]] | None = None
    """The sheet must have exactly these values."""
    formulas: list[CellAddress] | None = None
    """These cells must be computed from others."""
    bold: list[CellAddress] | None = None
    """Exactly these cells must be bold."""
    python: str | None = None
    """Source that must exit with 0, in a copy of the home. The episode wrote those files, so execute none."""

    @property
    def reads_workbook(self) -> bool:
        return self.sets_any("sheets", "sheet", "rows", "formulas", "bold")

    @model_validator(mode="after")
    def _check_key_combination(self) -> Self:
        about_content = self.reads_workbook or self.sets_any("text", "matches", "same_as")
        if about_content and (self.absent or self.file is None or self.file.endswith("/")):
            raise ValueError("only a file that exists has content to check")
        return self


class DesktopSolutionStep(OneOfTable):
    ONE_OF = ("action", "press", "type", "click", "double_click", "bash")
    SHORTHAND = "action"
    action: str | None = None
    """Any action, as an agent would write it. A step that is a plain string means this."""
    press: str | None = None
    """Presses key combinations, separated by spaces."""
    type: str | None = None
    """Types this text."""
    click: str | None = None
    """Clicks the control with this name."""
    double_click: str | None = None
    """Double-clicks the control with this name."""
    bash: str | None = None
    """Runs a script."""


class TaskFile(FrozenModel):
    """A desktop task: the request, the files and windows to start from, the verifier, and two solutions."""

    format: Literal[1]
    """The version of this file's format, which is 1."""
    request: str = Field(pattern=r"\S")
    """What the agent is asked."""
    group: Group | None = None
    """A name for variants of one task, which a split keeps together."""
    feasible: bool = True
    """If `false`, only giving up passes. Giving up fails any other task."""
    fixtures: dict[RelativePath, Fixture] = Field(default_factory=dict)
    """The files to start with, by their path in the guest's home."""
    setup: list[SetupStep] = Field(default_factory=list)
    """What to open or run before the episode, in order."""
    verifier: list[Check] = Field(default_factory=list)
    """Checks of the saved files that must all hold at the end, for a score of 1."""
    stage: list[Check] = Field(default_factory=list)
    """Checks that hold in turn on the way to a solution, for milestones."""
    judge: bool = Field(default=False, strict=True)
    """The campaign's judge scores it, in place of a verifier."""
    may_change: list[str] = Field(default_factory=list)
    """Patterns of files that may change though no check names them. Changing another fails the task; new
    and hidden files are ignored."""
    reference: list[DesktopSolutionStep] = Field(default_factory=list)
    """Steps that pass the checks, for `harvest tasks check`."""
    near_miss: list[DesktopSolutionStep] = Field(default_factory=list)
    """Steps that narrowly fail them."""

    @model_validator(mode="after")
    def _check_key_combination(self) -> Self:
        if self.feasible and not (self.verifier or self.judge):
            raise ValueError("a feasible task needs at least one [[verifier]], or judge = true")
        if self.judge and (self.verifier or self.may_change or not self.feasible):
            raise ValueError("judge = true is for a feasible task with no [[verifier]] and no may_change")
        folders = {str(parent) for path in self.fixtures for parent in PurePosixPath(path).parents}
        folders |= {path.rstrip("/") for path in self.fixtures if path.endswith("/")}
        if both := sorted((folders | {"Desktop", "Documents", "Downloads"}) & set(self.fixtures)):
            raise ValueError(f"the fixture {both[0]} is also a folder; end a folder's name with /")
        return self


class TaskParameters(FrozenModel):
    parameters: list[dict[Name, Cell]] = Field(default_factory=list)
    """A list of tables. Each makes one task, `NAME-1` and so on, in which `{key}` stands for its value."""

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        task_files.check_parameter_rows(self.parameters)
        return self


def list_tasks(folder: Path) -> list[tuple[str, str]]:
    return list(task_paths(folder))


def task_paths(folder: Path) -> dict[tuple[str, str], Path]:
    """Return the file of each task in the folder, by domain and id."""
    paths = [path for path in sorted(folder.glob("*/*.toml")) if not path.name.startswith(".")]
    if not paths:
        raise InputError(f"{folder} holds no tasks. A task is a file DOMAIN/NAME.toml in that folder.")
    found: dict[tuple[str, str], Path] = {}
    for path in paths:
        for task_id in _read_rows(path)[1]:
            if (other := found.setdefault((path.parent.name, task_id), path)) != path:
                raise InputError(f"{other} and {path} both make the task {task_id}. Rename one.")
    return found


def read_task(folder: Path, domain: str, task_id: str) -> TaskFile:
    stem = re.sub(r"-\d+$", "", task_id)
    in_rows = (
        not (folder / domain / f"{task_id}.toml").exists() and (folder / domain / f"{stem}.toml").exists()
    )
    path = task_files.find_task_file(folder, domain, f"{stem if in_rows else task_id}.toml")
    if task_id not in (tasks := read_tasks(path)):
        raise InputError(f"{path} makes {', '.join(tasks)}, and not {task_id}. Split the tasks again.")
    return tasks[task_id]


def read_tasks(path: Path) -> dict[str, TaskFile]:
    """Return the tasks that a file makes, by id, with their parameters filled in."""
    document, rows = _read_rows(path)
    tasks = {}
    for task_id, row in rows.items():
        task = validate_document(TaskFile, _filled(document, row) if row else document, str(path))
        fixtures = {name: fixture.with_source_inlined(path) for name, fixture in task.fixtures.items()}
        tasks[task_id] = task.model_copy(update={"fixtures": fixtures})
    return tasks


def _read_rows(path: Path) -> tuple[dict[str, Any], dict[str, dict[str, Cell]]]:
    """Return a file's keys other than `parameters`, and the row of each task that it makes."""
    require_format(document := read_toml(path, task_files.TASK_FIX), path, task_files.FORMAT)
    table = validate_document(TaskParameters, {"parameters": document.pop("parameters", [])}, str(path))
    return document, task_files.rows_by_task_id(path.stem, table.parameters)


def _filled(value: Any, row: Mapping[str, Cell], key: str = "", in_cell: bool = False) -> Any:
    """Fill in the placeholders under `key`. A sheet's cell that holds one alone keeps a number a number."""
    if isinstance(value, dict):
        return {_filled(name, row): _filled(inner, row, name) for name, inner in value.items()}
    if isinstance(value, list):
        if key in ("reference", "near_miss"):
            value = [{"action": step} if isinstance(step, str) else step for step in value]
        return [
            _filled(inner, row, "row" if isinstance(inner, list) else "", key == "row") for inner in value
        ]
    if not isinstance(value, str):
        return value
    if in_cell and value == f"{{{value[1:-1]}}}" and value[1:-1] in row:
        return row[value[1:-1]]
    texts = {name: str(cell) for name, cell in row.items()}
    return task_files.fill_placeholders(value, texts, _ESCAPES.get(key, str))
