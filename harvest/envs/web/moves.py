"""Steps that a person writes down, for a log-in or a solution. They name controls by their labels."""

from collections.abc import Mapping, Sequence
from typing import Any, Self
from urllib.parse import urljoin

from pydantic import Field, model_validator

from harvest.envs.options import exactly_one
from harvest.envs.web.placeholders import filled
from harvest.records import Element
from harvest.validation import closest_match
from harvest_core.records import FrozenModel

_FIELDS = ("textbox", "slider")
_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_LISTS = ("combobox", "listbox")


class NoSuchControlError(Exception):
    """The page has no control of the name that a move gives."""


class WebSolutionStep(FrozenModel):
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

    @model_validator(mode="before")
    @classmethod
    def _from_source(cls, given: Any) -> Any:
        return {"action": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        exactly_one(self, "click", "fill", "select", "upload", "press", "goto", "answer", "action")
        if (self.text is None) != (self.fill is self.select is self.upload is None):
            raise ValueError("text goes with fill, select and upload, which each need it")
        return self

    @property
    def texts(self) -> list[str]:
        return [value for value in vars(self).values() if isinstance(value, str)]

    def as_action(self, elements: Sequence[Element], values: Mapping[str, str]) -> str:
        """The action that an agent would send on this screen."""
        text = filled(self.text or "", values)
        for call, label, roles in (
            ("fill", self.fill, _FIELDS),
            ("select_option", self.select, _LISTS),
            ("upload_file", self.upload, ()),
        ):
            if label is not None:
                return f"{call}({self._find(filled(label, values), roles, elements)!r}, {text!r})"
        if self.click is not None:
            return f"click({self._find(filled(self.click, values), (), elements)!r})"
        if self.press is not None:
            return f"keyboard_press({self.press!r})"
        if self.goto is not None:
            return f"goto({urljoin(values['url'], filled(self.goto, values))!r})"
        if self.answer is not None:
            return f"send_msg_to_user({filled(self.answer, values)!r})"
        return filled(self.action or "", values)

    def _find(self, label: str, roles: Sequence[str], elements: Sequence[Element]) -> str:
        controls = [e for e in elements if e.interactive and e.id and (not roles or e.role in roles)]
        named = [control for control in controls if _plain(control.name) == _plain(label)]
        # A form's heading often names both its first field and its button.
        named = [control for control in named if control.role != "textbox"] or named
        if len(named) >= self.nth:
            return named[self.nth - 1].id
        if named:
            raise NoSuchControlError(f"the page has {len(named)} named {label!r}, and nth is {self.nth}")
        names = [control.name for control in controls if control.name]
        near = closest_match(label, names)
        hint = f"the nearest is {near!r}" if near else f"it has {', '.join(map(repr, names[:12])) or 'none'}"
        raise NoSuchControlError(
            f"the page has no {roles[0] if roles else 'control'} named {label!r}; {hint}"
        )


def _plain(label: str) -> str:
    return " ".join(label.casefold().translate(_PLAIN_QUOTES).split()).rstrip(":* ")
