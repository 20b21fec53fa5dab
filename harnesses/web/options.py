"""The actions open to the agent on one page, each described in words."""

import re
from dataclasses import dataclass
from itertools import dropwhile

from page import Control, Page

CALLS = {"fill": "fill", "select": "select_option", "upload": "upload_file"}
CLICKABLE = ("button", "link", "checkbox", "radio", "tab", "menuitem", "item")
LISTS = ("combobox", "listbox")


@dataclass(frozen=True)
class Option:
    """`kind` is click, fill, select, upload or answer. An answer may be read from a control."""

    kind: str
    control: Control | None = None
    text: str = ""

    @property
    def enters(self) -> bool:
        return self.kind in CALLS

    def clashes_with(self, other: "Option") -> bool:
        """Whether the two would enter the same value, or use the same field."""
        same_field = self.control and other.control and self.control.id == other.control.id
        return self.text == other.text or bool(same_field)

    @property
    def description(self) -> str:
        if self.control is None:
            return self.text
        name = self.control.name
        return {
            "click": f'click the "{name}" {self.control.role}',
            "fill": f'type "{self.text}" into the "{name}" field',
            "select": f'set "{name}" to "{self.text}"',
            "upload": f'upload "{self.text}" as the "{name}"',
            "answer": f"{name} is {self.text}",
        }[self.kind]

    @property
    def action(self) -> str:
        if self.kind == "answer" or self.control is None:
            return f"send_msg_to_user({self.description!r})"
        if self.enters:
            return f"{CALLS[self.kind]}({self.control.id!r}, {self.text!r})"
        return f"click({self.control.id!r})"


def list_options(instruction: str, page: Page, entered: list[Option]) -> list[Option]:
    """Click, answer a question or enter a value. A form that is begun takes the other values, or is sent."""
    clicks = [Option("click", control) for control in page.controls if control.role in CLICKABLE]
    if instruction.rstrip().endswith("?"):
        return clicks + answers(page)
    left = [new for new in entries(instruction, page) if not any(map(new.clashes_with, entered))]
    button = button_after(entered[-1].control, page) if entered else None
    return ([Option("click", button)] if button else clicks) + left


def button_after(field: Control | None, page: Page) -> Control | None:
    """A form's button is taken to be the first that follows the field."""
    following = dropwhile(lambda control: field is None or control.id != field.id, page.controls)
    return next((control for control in following if control.role == "button"), None)


def answers(page: Page) -> list[Option]:
    fields = [Option("answer", control, control.value) for control in page.controls if control.value]
    return fields + [Option("answer", text=line) for line in page.lines]


def entries(instruction: str, page: Page) -> list[Option]:
    """Any quoted text for any field, any choice that the instruction mentions, and any file of the task's."""
    quoted = re.findall(r'"([^"]+)"', instruction)
    found = []
    for control in page.controls:
        if control.role == "textbox":
            found += [Option("fill", control, text) for text in quoted]
        elif control.role in LISTS:
            found += [
                Option("select", control, text) for text in control.choices if mentions(instruction, text)
            ]
        elif control.role == "file":
            found += [Option("upload", control, name) for name in page.files]
    return [option for option in found if option.control and option.text != option.control.value]


def mentions(instruction: str, text: str) -> bool:
    return bool(text) and bool(
        re.search(rf"(?<![\w-]){re.escape(text)}(?![\w-])", instruction, re.IGNORECASE)
    )
