"""Reads a web task file."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from harvest.envs.options import Pattern
from harvest.envs.task_files import Fixture, OneOfTable, read_toml_task
from harvest.envs.web.placeholders import BUILT_IN, placeholder_names
from harvest.envs.web.steps import WebSolutionStep
from harvest.errors import InputError
from harvest.validation import closest_match
from harvest_core.records import FrozenModel
from splits import Suite

Text = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) in (int, float) else value)]
Texts = Annotated[list[Text], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
FileName = Annotated[str, Field(pattern=r"^[^/\\\n\x00.][^/\\\n\x00]{0,200}$")]
Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class WebCheck(OneOfTable):
    """One [[check]] table: where a text comes from, and what must hold of it."""

    ONE_OF = ("read", "selector", "http", "sql", "command")
    read: Literal["answer", "url", "page", "downloads"] | None = None
    selector: str | None = None
    http: str | None = None
    sql: str | None = None
    command: str | None = None
    equals: Text | None = None
    contains: Texts | None = None
    lacks: Texts | None = None
    matches: Pattern | None = None

    @property
    def compares(self) -> bool:
        return self.sets_any("equals", "contains", "lacks", "matches")

    @model_validator(mode="after")
    def _check_key_combination(self) -> Self:
        if not self.compares and self.sets_any("read", "sql"):
            raise ValueError("say what must hold, with equals, contains, lacks or matches")
        positive = self.sets_any("equals", "contains", "matches")
        if self.lacks and not positive and (self.http is not None or self.read == "page"):
            raise ValueError("lacks alone would pass on a blank page or the log-in page. Add contains")
        return self


class WebTaskFile(FrozenModel):
    """An instruction with its first page, checks and solutions. Each row of `parameters` makes one task."""

    format: Literal[1] = 1
    instruction: str = Field(pattern=r"\S")
    start: str = ""
    """An address, which may be relative to the application's."""
    parameters: list[dict[Name, Text]] = Field(default_factory=list)
    feasible: bool = Field(default=True, strict=True)
    setup: str | None = None
    files: dict[FileName, Fixture] = Field(default_factory=dict)
    check: list[WebCheck] = Field(default_factory=list)
    judge: bool = Field(default=False, strict=True)
    reference: list[WebSolutionStep] = Field(default_factory=list)
    near_miss: list[WebSolutionStep] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check_key_combination(self) -> Self:
        if self.feasible and not (self.check or self.judge):
            raise ValueError("a feasible task needs at least one [[check]], or judge = true")
        if self.judge and (self.check or not self.feasible):
            raise ValueError("judge = true is for a feasible task with no [[check]]")
        for number, row in enumerate(self.parameters, 1):
            if taken := sorted(set(row) & set(BUILT_IN)):
                raise ValueError(f"Harvest sets {{{taken[0]}}}, so give that parameter another name")
            if odd := sorted(set(row) ^ set(self.parameters[0])):
                raise ValueError(f"rows 1 and {number} of parameters differ: only one of them has {odd[0]}")
            if row in self.parameters[: number - 1]:
                raise ValueError(f"row {number} of parameters repeats an earlier one, and could leak a split")
        return self

    def parameters_by_task_id(self, name: str) -> dict[str, dict[str, str]]:
        return {f"{name}-{number}": row for number, row in enumerate(self.parameters, 1)} or {name: {}}

    def texts_with_placeholders(self) -> Iterator[str]:
        """Yield the texts in which braces must be a placeholder. In commands and patterns they need not."""
        yield from (self.instruction, self.start)
        for check in self.check:
            yield from filter(None, (check.selector, check.http, check.sql, check.equals))
            yield from (*(check.contains or ()), *(check.lacks or ()))
        for step in (*self.reference, *self.near_miss):
            yield from step.texts


_ADVICE = {
    "check": "Begin each check with [[check]], in double brackets.",
    **{f"check.*.{key}": "Move it above the first [[check]]." for key in WebTaskFile.model_fields},
}


def list_task_files(folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield each task file after its domain: its folder's name, or its own if it is at the top."""
    paths = [path for pattern in ("*.toml", "*/*.toml") for path in sorted(folder.glob(pattern))]
    paths = [path for path in paths if not any(part[0] == "." for part in path.relative_to(folder).parts)]
    if not paths:
        raise InputError(f"{folder} holds no tasks. A task is a file NAME.toml or DOMAIN/NAME.toml there.")
    return ((path.stem if path.parent == folder else path.parent.name, path) for path in paths)


def read_task(path: Path, secrets: Collection[str] | None = None) -> WebTaskFile:
    """Read a task file. If the names of the `secrets` are given, an unknown placeholder is refused."""
    task = read_toml_task(WebTaskFile, path, _ADVICE)
    if any(fixture.sheets for fixture in task.files.values()):
        raise InputError(f"{path}: files cannot have sheets. Give the file as text, or as source.")
    known = {*BUILT_IN, *(secrets or ()), *(name for row in task.parameters for name in row)}
    used = {name for text in task.texts_with_placeholders() for name in placeholder_names(text)}
    if secrets is not None and (unknown := sorted(used - known)):
        near = closest_match(name := unknown[0], known)
        add = "Add it to parameters, or to [environment.options] secrets."
        fix = f"Did you mean {{{near}}}?" if near else add
        raise InputError(f"{path}: {{{name}}} has no value. {fix} For the text itself, write {{{{{name}}}}}.")
    files = {name: fixture.with_source_inlined(path) for name, fixture in task.files.items()}
    return task.model_copy(update={"files": files})


def read_web_suite(folder: Path) -> Suite:
    domains: dict[str, list[str]] = {}
    for domain, path in list_task_files(folder):
        domains.setdefault(domain, []).extend(read_task(path).parameters_by_task_id(path.stem))
    return Suite.of(domains)
