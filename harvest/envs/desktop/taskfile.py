"""Reads a desktop task file."""

from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from harvest.envs import task_files
from harvest.envs.task_files import Cell, Fixture, OneOfTable, Pattern, RelativePath
from harvest.errors import InputError
from harvest_core.records import FrozenModel

SHIPPED = Path(__file__).parent / "tasks"
CellAddress = Annotated[str, Field(pattern=r"^[A-Z]{1,3}[1-9][0-9]{0,5}$")]


class SetupStep(OneOfTable):
    """An application to open, or a script to run, before the episode."""

    ONE_OF = ("open", "bash")
    open: list[str] | None = Field(default=None, min_length=1)
    window: str = ""
    bash: str | None = None


class Check(OneOfTable):
    """One [[verifier]] table: what must hold of a file, or a script that must succeed."""

    ONE_OF = ("file", "python")
    file: RelativePath | None = None
    absent: bool | None = None
    text: str | None = None
    matches: Pattern | None = None
    same_as: RelativePath | None = None
    sheets: list[str] | None = None
    sheet: str | None = None
    rows: list[list[Cell]] | None = None
    formulas: list[CellAddress] | None = None
    bold: list[CellAddress] | None = None
    python: str | None = None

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
    press: str | None = None
    type: str | None = None
    click: str | None = None
    double_click: str | None = None
    bash: str | None = None


class TaskFile(FrozenModel):
    """A desktop task: the request, the files and windows to start from, the verifier, and two solutions."""

    format: Literal[1]
    request: str = Field(pattern=r"\S")
    feasible: bool = True
    fixtures: dict[RelativePath, Fixture] = Field(default_factory=dict)
    setup: list[SetupStep] = Field(default_factory=list)
    verifier: list[Check] = Field(default_factory=list)
    judge: bool = Field(default=False, strict=True)
    """The campaign's judge scores it, in place of a verifier."""
    may_change: list[str] = Field(default_factory=list)
    reference: list[DesktopSolutionStep] = Field(default_factory=list)
    near_miss: list[DesktopSolutionStep] = Field(default_factory=list)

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


def list_tasks(folder: Path) -> list[tuple[str, str]]:
    paths = [path for path in sorted(folder.glob("*/*.toml")) if not path.name.startswith(".")]
    if not paths:
        raise InputError(f"{folder} holds no tasks. A task is a file DOMAIN/NAME.toml in that folder.")
    return [(path.parent.name, path.stem) for path in paths]


def read_task(folder: Path, domain: str, task_id: str) -> TaskFile:
    path = task_files.find_task_file(folder, domain, f"{task_id}.toml")
    task = task_files.read_toml_task(TaskFile, path)
    fixtures = {name: fixture.with_source_inlined(path) for name, fixture in task.fixtures.items()}
    return task.model_copy(update={"fixtures": fixtures})
