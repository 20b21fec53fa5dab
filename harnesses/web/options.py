"""The actions open to the agent on one page, each described in words."""

import re
from dataclasses import dataclass

from page import Control, Page

CALLS = {"fill": "fill", "select": "select_option", "upload": "upload_file"}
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


def list_options(instruction: str, page: Page, in_form: bool) -> list[Option]:
    """Click, or else answer a question or enter a value. A form that is begun is not left by a link."""
    clickable = ("button",) if in_form else ("button", "link", "checkbox", "radio", "tab", "menuitem", "item")
    clicks = [Option("click", control) for control in page.controls if control.role in clickable]
    return clicks + (answers(page) if instruction.rstrip().endswith("?") else entries(instruction, page))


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
