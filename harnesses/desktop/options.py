"""The actions open to the agent for one part of the request, each described in words."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations, product

from request import QUOTED, mentions
from screen import Element, Screen

SHORTCUTS = {
    "save the file": "ctrl+s",
    "save the file under another name": "ctrl+shift+s",
    "create a new folder": "ctrl+shift+n",
    "select everything": "ctrl+a",
    "paste": "ctrl+v",
    "undo": "ctrl+z",
    "switch to the other window": "alt+tab",
}
ITEM_SHORTCUTS = {"rename": "f2", "delete": "delete", "copy": "ctrl+c", "cut": "ctrl+x"}
CELL = re.compile(r"[A-Z]+\d+")
DOCUMENT_ENDS = {"start": "ctrl+home", "end": "ctrl+end"}
DOCUMENT_HEIGHT = 100
"""A text box that is taller holds a document, which is added to. A field's text is replaced."""


@dataclass(frozen=True)
class Option:
    description: str
    action: str
    part: str = ""
    """The part of the request that it serves."""
    completes: bool = True
    """Whether that part is done once the menu or dialog that this may open has closed."""
    then: str = ""
    """The command to choose in the menu that this opens."""
    text: str = ""
    """The value from the request that it uses."""


def list_options(part: str, screen: Screen, menus: list[tuple[str, str]]) -> list[Option]:
    if screen.kind == "menu":
        return [Option(_plain(item.name), click(item), part) for item in screen.controls]
    if screen.kind == "dialog":
        return [*_clicks(part, screen), *_entries(part, screen)]
    keys = [Option(description, press(keys), part) for description, keys in SHORTCUTS.items()]
    commands = _commands(part, screen, menus)
    return [*keys, *commands, *_clicks(part, screen), *_gestures(part, screen), *_entries(part, screen)]


def click(element: Element, how: str = "click") -> str:
    return f"pyautogui.{how}{element.centre}"


def press(keys: str) -> str:
    return f"pyautogui.hotkey({', '.join(map(repr, keys.split('+')))})"


def _commands(part: str, screen: Screen, menus: list[tuple[str, str]]) -> Iterator[Option]:
    bar = {control.name: control for control in screen.controls if control.role == "menuitem"}
    for menu, command in menus:
        if menu in bar:
            yield Option(f"{_plain(command)}, in the {menu} menu", click(bar[menu]), part, then=command)


def _clicks(part: str, screen: Screen) -> Iterator[Option]:
    for control in screen.controls:
        if control.name and control.role in ("button", "checkbox", "radio", "combobox", "tab", "link"):
            yield Option(f'click the "{control.name}" {control.role}', click(control), part)


def _gestures(part: str, screen: Screen) -> Iterator[Option]:
    """What can be done to the files, folders and cells that the part names."""
    items = [each for each in screen.controls if each.role == "item" and mentions(part, each.name)]
    for item in items:
        name = item.name
        yield Option(f'select "{name}"', click(item), part, completes=False, text=name)
        yield Option(f'open "{name}"', click(item, "doubleClick"), part, text=name)
        yield Option(f'right-click "{name}"', click(item, "rightClick"), part, text=name)
        for verb, keys in ITEM_SHORTCUTS.items():
            yield Option(f'{verb} "{name}"', f"{click(item)}\n{press(keys)}", part, text=name)
    for item, target in permutations(items, 2):
        x, y = target.centre
        drag = f"{click(item, 'moveTo')}\npyautogui.dragTo({x}, {y}, duration=0.5)"
        yield Option(f'move "{item.name}" into "{target.name}"', drag, part)


def _entries(part: str, screen: Screen) -> Iterator[Option]:
    """Any quoted value, typed into a document, a dialog's field or a cell that the part names."""
    for text, control in product(QUOTED.findall(part), screen.controls):
        write = f"pyautogui.write({text!r})"
        if control.role == "textbox" and control.height > DOCUMENT_HEIGHT:
            ways = {f"at the {end} of the text": [press(keys), write] for end, keys in DOCUMENT_ENDS.items()}
        elif control.role == "textbox" and screen.kind == "dialog" and control.value != text:
            ways = {f'into "{control.name}"' if control.name else "into the field": [press("ctrl+a"), write]}
        elif control.role == "item" and CELL.fullmatch(control.name) and mentions(part, control.name):
            ways = {f"into cell {control.name}": [write, press("enter")]}
        else:
            ways = {}
        for place, inputs in ways.items():
            yield Option(f'type "{text}" {place}', "\n".join([click(control), *inputs]), part, text=text)


def _plain(command: str) -> str:
    return command.rstrip(".\u2026")
