"""The steps that a person writes for a log-in or a task's solution."""

from collections.abc import Mapping, Sequence
from typing import Self
from urllib.parse import urljoin

from pydantic import Field, model_validator

from harvest.envs.task_files import OneOfTable
from harvest.envs.web.placeholders import fill_placeholders
from harvest.records import Element
from harvest.validation import closest_match

_FIELDS = ("textbox", "slider")
_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_LISTS = ("combobox", "listbox")


class NoSuchControlError(Exception):
    """The page has no control with the label that a step gives."""


class WebSolutionStep(OneOfTable):
    """One step of a log-in, a reference solution or a near miss. It names a control by its label."""

    ONE_OF = ("click", "fill", "select", "upload", "press", "goto", "answer", "action")
    SHORTHAND = "action"
    click: str | None = None
    fill: str | None = None
    select: str | None = None
    upload: str | None = None
    text: str | None = None
    """What to fill in, the option to select, or the file to upload."""
    nth: int = Field(default=1, ge=1)
    """Which of several controls of that name."""
    press: str | None = None
    goto: str | None = None
    answer: str | None = None
    action: str | None = None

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
            ("fill", self.fill, _FIELDS),
            ("select_option", self.select, _LISTS),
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
            raise NoSuchControlError(f"the page has {len(named)} named {label!r}, and nth is {self.nth}")
        names = [control.name for control in controls if control.name]
        near = closest_match(label, names)
        hint = f"the nearest is {near!r}" if near else f"it has {', '.join(map(repr, names[:12])) or 'none'}"
        kind = roles[0] if roles else "control"
        raise NoSuchControlError(f"the page has no {kind} named {label!r}; {hint}")


def _normalise_label(label: str) -> str:
    return " ".join(label.casefold().translate(_PLAIN_QUOTES).split()).rstrip(":* ")
