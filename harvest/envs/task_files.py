"""What all environments do with task files: find them, read them, and prove their verifiers."""

import base64
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import AfterValidator, Field, model_validator

from harvest.errors import InfrastructureError, InputError
from harvest.validation import Model, closest_match, validate_document
from harvest_core.files import read_json, read_toml, require_format
from harvest_core.records import FrozenModel

FORMAT = 1
TASK_FIX = "A task file holds one task, with any large data in other files."
MAX_FIXTURE_BYTES = 16 * 2**20
SheetName = Annotated[str, Field(pattern=r"^[^\\/*?:\[\]]{1,31}$")]
Cell = str | int | float
Step = TypeVar("Step")
TaskName = tuple[str, str]
"""A task's domain and id."""
Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Group = Annotated[str, Field(pattern=r"\S")]
"""Names variants of one task, which a split keeps together. A task with no group is one, named by its id."""
Value = TypeVar("Value")
_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_]\w*\})\}|(?<!\$)\{([A-Za-z_]\w*)\}")


def _validate_relative_path(path: str) -> str:
    parts = PurePosixPath(path).parts
    if not parts or parts[0] in ("/", "//", "~") or ".." in parts or "\0" in path:
        raise ValueError(f"{path!r} must be a relative path without .., such as Documents/notes.txt")
    return "/".join(parts) + "/" * path.endswith("/")


def _validate_regex(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from error
    return text


RelativePath = Annotated[str, Field(max_length=250), AfterValidator(_validate_relative_path)]
Pattern = Annotated[str, AfterValidator(_validate_regex)]


class OneOfTable(FrozenModel):
    """A table that must set exactly one of the keys in `ONE_OF`. A plain string sets `SHORTHAND`."""

    ONE_OF: ClassVar[tuple[str, ...]]
    SHORTHAND: ClassVar[str | None] = None

    def sets_any(self, *keys: str) -> bool:
        return any(getattr(self, key) is not None for key in keys)

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        return {cls.SHORTHAND: value} if cls.SHORTHAND and isinstance(value, str) else value

    @model_validator(mode="after")
    def _require_exactly_one(self) -> Self:
        if sum(map(self.sets_any, self.ONE_OF)) != 1:
            raise ValueError(f"give exactly one of {', '.join(self.ONE_OF)}")
        return self


class Fixture(OneOfTable):
    """The content of a file that a task starts with."""

    ONE_OF = ("text", "sheets", "source", "base64")
    SHORTHAND = "text"
    text: str | None = None
    """The file's text. A plain string means this."""
    sheets: dict[SheetName, list[list[Cell]]] | None = Field(default=None, min_length=1)
    """On the desktop, an `.xlsx` workbook: each sheet's rows, by its name."""
    source: RelativePath | None = None
    """A file beside the task's own, of up to 16 MB."""
    base64: str | None = Field(
        default=None, pattern=r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?$"
    )
    """The file's bytes. Reading a task turns `source` into this, for the workers."""

    def with_source_inlined(self, task_file: Path) -> "Fixture":
        if self.source is None:
            return self
        source = task_file.parent / self.source
        if not source.is_file() or source.stat().st_size > MAX_FIXTURE_BYTES:
            raise InputError(f"{task_file} needs {source}, a file of at most 16 MB. Add it, or fix the name.")
        return Fixture(base64=base64.b64encode(source.read_bytes()).decode())


def fill_placeholders(text: str, values: Mapping[str, str], escape: Callable[[str], str] = str) -> str:
    """Replace each {name} that has a value, and {{name}} with {name}. `escape` quotes a value for code."""
    return _PLACEHOLDER.sub(lambda m: escape(values[m[2]]) if m[2] in values else m[1] or m[0], text)


def placeholder_names(texts: Iterable[str]) -> set[str]:
    return {found[2] for text in texts for found in _PLACEHOLDER.finditer(text) if found[2]}


def check_parameter_rows(rows: Sequence[Mapping[str, object]]) -> None:
    for number, row in enumerate(rows, 1):
        if odd := sorted(set(row) ^ set(rows[0])):
            raise ValueError(f"rows 1 and {number} of parameters differ: only one of them has {odd[0]}")
        if row in rows[: number - 1]:
            raise ValueError(f"row {number} of parameters repeats an earlier one, and could leak a split")


def rows_by_task_id(name: str, rows: Sequence[dict[str, Value]]) -> dict[str, dict[str, Value]]:
    """Return the parameters of each task that the file `name` makes."""
    return {f"{name}-{number}": row for number, row in enumerate(rows, 1)} or {name: {}}


def find_task_file(folder: Path, domain: str, name: str) -> Path:
    path = folder / domain / name
    if Path(domain, name).parts == (domain, name) and domain != ".." and os.path.lexists(path):
        return path
    hint = nearest_name_hint(f"{domain}/{name}", (f"{f.parent.name}/{f.name}" for f in folder.glob("*/*")))
    fix = "Correct the suite, or [environment.options] tasks."
    raise InputError(f"There is no task file {path}.{hint} {fix}")


def nearest_name_hint(name: str, known: Iterable[str]) -> str:
    return f" The nearest is {near}." if (near := closest_match(name, known, 0.85)) else ""


def read_toml_task(model: type[Model], path: Path, advice: Mapping[str, str] | None = None) -> Model:
    require_format(document := read_toml(path, TASK_FIX), path, FORMAT)
    return validate_document(model, document, str(path), advice=advice)


def read_json_task(model: type[Model], folder: Path, domain: str, task_id: str) -> tuple[Model, Any]:
    """Return the part of an OSWorld-style task file that `model` describes, and the whole of it."""
    document = read_json(path := find_task_file(folder, domain, f"{task_id}.json"), TASK_FIX)
    return validate_document(model, document, str(path)), document


@dataclass(frozen=True)
class Proof:
    """The result of `harvest tasks check` for one task. It is proved if there are no problems."""

    domain: str
    task_id: str
    problems: tuple[str, ...]
    near_miss_fails_because: str | None = None


@dataclass(frozen=True)
class SolutionRun:
    passed_before: bool
    stopped_at: str | None
    failure_reason: str | None
    screenshot: Callable[[], bytes]
    changed_nothing: bool = False
    stage_problem: str | None = None


class StageTracker:
    """Follows a solution through a task's stages. Make it before the first step, and call it after each."""

    def __init__(self, stages: int, holds: Callable[[int], bool]) -> None:
        self._stages, self._holds, self._reached = stages, holds, 0
        self._held_at_start = stages > 0 and holds(1)

    def __call__(self) -> None:
        while self._reached < self._stages and self._holds(self._reached + 1):
            self._reached += 1

    @property
    def problem(self) -> str | None:
        if self._held_at_start:
            return "stage 1 holds before any step"
        return (
            f"the reference never reaches stage {self._reached + 1}" if self._reached < self._stages else None
        )


def prove_task(
    name: TaskName,
    reference: Sequence[Step],
    near_miss: Sequence[Step],
    run_solution: Callable[[Sequence[Step]], SolutionRun],
    screenshots: Path | None,
    twice: bool = False,
) -> Proof:
    """Prove a verifier: the untouched state and the near miss must fail, and the reference must pass.

    With `twice`, the reference must pass again afterwards.
    """
    solutions, problems = {"reference": reference, "near miss": near_miss}, list[str]()
    if missing := [label.replace(" ", "_") for label, steps in solutions.items() if not steps]:
        return Proof(*name, tuple(f"it has no {key}" for key in missing))
    for label, steps in solutions.items():
        try:
            run, first = run_solution(steps), label == "reference"
            if screenshots is not None:
                (screenshots / f"{name[1]}-{label.replace(' ', '-')}.png").write_bytes(run.screenshot())
        except InfrastructureError as error:
            return Proof(*name, (*problems, str(error)))
        if run.passed_before and "the untouched state passes" not in problems:
            problems.append("the untouched state passes" if first else "a reset does not undo the reference")
        if run.stopped_at:
            problems.append(f"the {label} stops at {run.stopped_at}")
        elif first:
            problems += [f"the reference fails: {run.failure_reason}"] if run.failure_reason else []
            problems += filter(None, [run.stage_problem])
        elif run.failure_reason is None:
            problems.append("the near miss passes")
        elif run.changed_nothing:
            problems.append("the near miss changes no file, so it proves nothing")
    if twice and not problems:
        problems += _second_run_problems(reference, run_solution)
    return Proof(*name, tuple(problems), run.failure_reason)


def _second_run_problems(
    reference: Sequence[Step], run_solution: Callable[[Sequence[Step]], SolutionRun]
) -> list[str]:
    try:
        run = run_solution(reference)
    except InfrastructureError as error:
        return [str(error)]
    if run.passed_before:
        return ["the second time, the untouched state passes"]
    reason = run.stopped_at or run.failure_reason
    return [f"the reference fails the second time: {reason}"] if reason else []
