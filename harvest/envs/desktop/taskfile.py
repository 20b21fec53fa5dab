"""A task file: the request, the files and windows to start from, the verifier, and its proof."""

from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from harvest.envs.fixtures import Cell, Fixture, embedded
from harvest.envs.options import TASK_FIX, Pattern, RelativePath, exactly_one, given, task_path
from harvest.errors import InputError
from harvest.validation import validate_document
from harvest_core.files import read_toml, require_format
from harvest_core.records import FrozenModel

SHIPPED = Path(__file__).parent / "tasks"
FORMAT = 1


Address = Annotated[str, Field(pattern=r"^[A-Z]{1,3}[1-9][0-9]{0,5}$")]


class SetupStep(FrozenModel):
    open: list[str] | None = Field(default=None, min_length=1)
    window: str = ""
    bash: str | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        exactly_one(self, "open", "bash")
        return self


class Check(FrozenModel):
    file: RelativePath | None = None
    absent: bool | None = None
    text: str | None = None
    matches: Pattern | None = None
    same_as: RelativePath | None = None
    sheets: list[str] | None = None
    sheet: str | None = None
    rows: list[list[Cell]] | None = None
    formulas: list[Address] | None = None
    bold: list[Address] | None = None
    python: str | None = None

    @property
    def reads_workbook(self) -> bool:
        return bool(given(self, "sheets", "sheet", "rows", "formulas", "bold"))

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        exactly_one(self, "file", "python")
        about_content = self.reads_workbook or given(self, "text", "matches", "same_as")
        if about_content and (self.absent or self.file is None or self.file.endswith("/")):
            raise ValueError("only a file that exists has content to check")
        return self


class Move(FrozenModel):
    """One step of a solution."""

    action: str | None = None
    press: str | None = None
    type: str | None = None
    click: str | None = None
    double_click: str | None = None
    bash: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_source(cls, given: Any) -> Any:
        return {"action": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        exactly_one(self, *Move.model_fields)
        return self


class TaskFile(FrozenModel):
    format: Literal[1]
    request: str = Field(pattern=r"\S")
    feasible: bool = True
    fixtures: dict[RelativePath, Fixture] = Field(default_factory=dict)
    setup: list[SetupStep] = Field(default_factory=list)
    verifier: list[Check] = Field(default_factory=list)
    judge: bool = Field(default=False, strict=True)
    """The campaign's judge scores it, in place of a verifier."""
    may_change: list[str] = Field(default_factory=list)
    reference: list[Move] = Field(default_factory=list)
    near_miss: list[Move] = Field(default_factory=list)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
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
    path = task_path(folder, domain, f"{task_id}.toml")
    document = read_toml(path, TASK_FIX)
    require_format(document, path, FORMAT)
    task = validate_document(TaskFile, document, str(path))
    fixtures = {name: embedded(fixture, path) for name, fixture in task.fixtures.items()}
    return task.model_copy(update={"fixtures": fixtures})
