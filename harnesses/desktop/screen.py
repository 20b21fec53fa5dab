"""What is on the screen: the controls that can be used now, and whether they are in a dialog or a menu."""

import re
from dataclasses import dataclass, replace
from typing import Any
from xml.etree import ElementTree

DIALOGS = ("dialog", "alert", "file-chooser")


@dataclass(frozen=True)
class Element:
    role: str
    name: str
    x: int
    y: int
    width: int
    height: int
    interactive: bool = True
    showing: bool = True
    value: str = ""
    checked: bool = False
    focused: bool = False

    @property
    def centre(self) -> tuple[int, int]:
        return self.x + self.width // 2, self.y + self.height // 2

    def holds(self, other: "Element") -> bool:
        x, y = other.centre
        return self.x <= x < self.x + self.width and self.y <= y < self.y + self.height


@dataclass(frozen=True)
class Screen:
    """`kind` says what takes the input: a window, a dialog or an open menu."""

    kind: str
    title: str
    controls: tuple[Element, ...]


def read_screen(elements: list[Element], tree: str | None) -> Screen:
    root = ElementTree.fromstring(tree or "<desktop/>")
    controls = [_labelled(each, elements) for each in elements if each.interactive and each.showing]
    menu_bar = {_numbers(menu, "screencoord") for menu in root.findall(".//menu-bar/*")}
    if items := [each for each in controls if each.role == "menuitem" and (each.x, each.y) not in menu_bar]:
        return Screen("menu", "", tuple(items))
    active = next((window for window in root.findall("*/*") if _attribute(window, "active")), root)
    title = active.get("name", "")
    if active.tag not in DIALOGS:
        return Screen("window", title, tuple(controls))
    x, y, width, height = *_numbers(active, "screencoord"), *_numbers(active, "size")
    dialog = Element("dialog", title, x, y, width, height)
    inside = [each for each in controls if dialog.holds(each) and each.height < dialog.height]
    return Screen("dialog", title, tuple(inside))


def _labelled(control: Element, elements: list[Element]) -> Element:
    """Name a field that has no name after the drop-down that it is part of."""
    if control.role != "textbox" or control.name:
        return control
    around = (each.name for each in elements if each.role == "combobox" and each.holds(control))
    return replace(control, name=next(around, ""))


def _attribute(node: ElementTree.Element, name: str) -> str:
    return next((value for key, value in node.attrib.items() if key.endswith("}" + name)), "")


def _numbers(node: ElementTree.Element, name: str) -> Any:
    return tuple(map(int, re.findall(r"-?\d+", _attribute(node, name))))
