"""Reads a web task file: its placeholders such as {title}, its solutions' steps and its checks."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urljoin

from pydantic import BeforeValidator, Field, model_validator

from harvest.envs.task_files import (
    Fixture,
    Group,
    Name,
    OneOfTable,
    Pattern,
    check_parameter_rows,
    fill_placeholders,
    placeholder_names,
    read_toml_task,
    rows_by_task_id,
)
from harvest.errors import InputError
from harvest.records import Element
from harvest.validation import closest_match
from harvest_core.records import FrozenModel
from splits import Suite

BUILT_IN = ("url", "port", "python", "campaign")
_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
Text = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) in (int, float) else value)]
Texts = Annotated[list[Text], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
FileName = Annotated[str, Field(pattern=r"^[^/\\\n\x00.][^/\\\n\x00]{0,200}$")]


class RefusedActionError(Exception):
    """A step or an action cannot be carried out. The message is for its author."""


class WebSolutionStep(OneOfTable):
    """One step of a log-in, a reference solution or a near miss. It names a control by its label."""

    ONE_OF = ("click", "fill", "select", "upload", "press", "goto", "answer", "action")
    SHORTHAND = "action"
    click: str | None = None
    """Clicks the control with this label."""
    fill: str | None = None
    """Replaces the text of the field with this label."""
    select: str | None = None
    """Picks an option of the list with this label."""
    upload: str | None = None
    """Gives one of the task's `files` to the control with this label."""
    text: str | None = None
    """What to fill in, the option to select, or the file to upload."""
    nth: int = Field(default=1, ge=1)
    """Which of several controls of that name."""
    press: str | None = None
    """Presses these keys."""
    goto: str | None = None
    """Opens this address."""
    answer: str | None = None
    """Ends with this answer."""
    action: str | None = None
    """Any action, as an agent would write it. A step that is a plain string means this."""

    @model_validator(mode="after")
    def _check_text(self) -> Self:
        if (self.text is None) != (self.fill is self.select is self.upload is None):
            raise ValueError("text goes with fill, select and upload, which each need it")
        return self

    @property
    def texts(self) -> list[str]:
        return [value for value in vars(self).values() if isinstance(value, str)]

    def as_action(self, elements: Sequence[Element], values: Mapping[str, str]) -> str:
        """Return the action that an agent would send for this step, on a page with these elements."""
        text = fill_placeholders(self.text or "", values)
        for call, label, roles in (
            ("fill", self.fill, ("textbox", "slider")),
            ("select_option", self.select, ("combobox", "listbox")),
            ("upload_file", self.upload, ()),
        ):
            if label is not None:
                control = self._find_control_id(fill_placeholders(label, values), roles, elements)
                return f"{call}({control!r}, {text!r})"
        if self.click is not None:
            return f"click({self._find_control_id(fill_placeholders(self.click, values), (), elements)!r})"
        if self.press is not None:
            return f"keyboard_press({self.press!r})"
        if self.goto is not None:
            return f"goto({urljoin(values['url'], fill_placeholders(self.goto, values))!r})"
        if self.answer is not None:
            return f"send_msg_to_user({fill_placeholders(self.answer, values)!r})"
        return fill_placeholders(self.action or "", values)

    def _find_control_id(self, label: str, roles: Sequence[str], elements: Sequence[Element]) -> str:
        controls = [e for e in elements if e.interactive and e.id and (not roles or e.role in roles)]
        named = [control for control in controls if _normalise_label(control.name) == _normalise_label(label)]
        # A form's heading often names both its first field and its button.
        named = [control for control in named if control.role != "textbox"] or named
        if len(named) >= self.nth:
            return named[self.nth - 1].id
        if named:
            raise RefusedActionError(f"the page has {len(named)} named {label!r}, and nth is {self.nth}")
        names = [control.name for control in controls if control.name]
        near = closest_match(label, names)
        listed = ", ".join(map(repr, names[:12])) + f" and {len(names) - 12} more" * (len(names) > 12)
        hint = f"the nearest is {near!r}" if near else f"it has {listed or 'none'}"
        kind = roles[0] if roles else "control"
        raise RefusedActionError(f"the page has no {kind} named {label!r}; {hint}")


def _normalise_label(label: str) -> str:
    return " ".join(label.casefold().translate(_PLAIN_QUOTES).split()).rstrip(":* ")


class WebCheck(OneOfTable):
    """One [[check]] table: where a text comes from, and what must hold of it."""

    ONE_OF = ("read", "selector", "http", "sql", "command")
    read: Literal["answer", "url", "page", "downloads"] | None = None
    """Reads the final `answer` (ignoring case), the `url`, the text of the `page`, or the `downloads`."""
    selector: str | None = None
    """Reads the text or value of each match of a Playwright selector. It fails if there is none."""
    http: str | None = None
    """Reads the body of a GET, with the episode's cookies. It fails on a 4xx status."""
    sql: str | None = None
    """Reads a query's rows, one a line, with `|` between values."""
    command: str | None = None
    """Reads the output of a command, which gets the answer as its input. With no comparison, exit status 1
    fails."""
    equals: Text | None = None
    """The text must be exactly this, apart from runs of white space."""
    contains: Texts | None = None
    """The text must have this, or each of a list, as whole words."""
    lacks: Texts | None = None
    """The text must have none of these."""
    matches: Pattern | None = None
    """The text must have a match of this regular expression."""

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
    """The version of this file's format."""
    instruction: str = Field(pattern=r"\S")
    """What the agent is asked."""
    start: str = ""
    """The first page, relative to `url` as a link is."""
    parameters: list[dict[Name, Text]] = Field(default_factory=list)
    """A list of tables. Each makes one task, `NAME-1` and so on, in which `{key}` stands for its value."""
    group: Group | None = None
    """A name for variants of one task, which a split keeps together."""
    feasible: bool = Field(default=True, strict=True)
    """If `false`, only giving up passes. Giving up fails any other task."""
    setup: str | None = None
    """A command that runs after the reset."""
    setup_steps: list[WebSolutionStep] = Field(default_factory=list)
    """Steps that prepare the task in the browser, after `setup` and from the page at `url`."""
    files: dict[FileName, Fixture] = Field(default_factory=dict)
    """Files for uploads, by name."""
    check: list[WebCheck] = Field(default_factory=list)
    """Checks that must all hold at the end, for a score of 1."""
    stage: list[WebCheck] = Field(default_factory=list)
    """Checks that hold in turn on the way to a solution, for milestones."""
    judge: bool = Field(default=False, strict=True)
    """The campaign's judge scores the task, in place of checks."""
    reference: list[WebSolutionStep] = Field(default_factory=list)
    """Steps that pass the checks, for `harvest tasks check`."""
    near_miss: list[WebSolutionStep] = Field(default_factory=list)
    """Steps that narrowly fail them."""

    @model_validator(mode="after")
    def _check_key_combination(self) -> Self:
        if self.feasible and not (self.check or self.judge):
            raise ValueError("a feasible task needs at least one [[check]], or judge = true")
        if self.judge and (self.check or not self.feasible):
            raise ValueError("judge = true is for a feasible task with no [[check]]")
        if taken := sorted({name for row in self.parameters for name in row} & set(BUILT_IN)):
            raise ValueError(f"Harvest sets {{{taken[0]}}}, so give that parameter another name")
        check_parameter_rows(self.parameters)
        return self

    def parameters_by_task_id(self, name: str) -> dict[str, dict[str, str]]:
        return rows_by_task_id(name, self.parameters)


_ADVICE = {
    "check": "Begin each check with [[check]], in double brackets.",
    "stage": "Begin each stage with [[stage]], in double brackets.",
    **{f"stage.*.{key}": "Move it above the first [[stage]]." for key in WebTaskFile.model_fields},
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
    # In commands and patterns, braces need not be a placeholder.
    texts = [task.instruction, task.start]
    texts += (text for step in (*task.setup_steps, *task.reference, *task.near_miss) for text in step.texts)
    for check in (*task.check, *task.stage):
        texts += filter(None, (check.selector, check.http, check.sql, check.equals))
        texts += (*(check.contains or ()), *(check.lacks or ()))
    if secrets is not None and (unknown := sorted(placeholder_names(texts) - known)):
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
