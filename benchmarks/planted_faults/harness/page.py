"""Turns an observation into the text that the model reads."""

from dataclasses import dataclass, field
from typing import Any

GRID = 1000
MAX_LINES = 400


@dataclass
class Control:
    number: int
    element_id: str
    role: str
    name: str
    value: str
    point: tuple[int, int]
    options: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        value = f' value="{self.value}"' if self.value else ""
        options = f" options: {' | '.join(self.options)}" if self.options else ""
        return f'[{self.number}] {self.role} "{self.name}"{value} at {self.point}{options}'


@dataclass
class Page:
    url: str
    size: tuple[int, int]
    lines: list[Control | str]
    controls: list[Control]

    def text(self) -> str:
        return "\n".join(map(str, self.lines[:MAX_LINES]))

    def control(self, number: int) -> Control | None:
        return self.controls[number - 1] if 0 < number <= len(self.controls) else None


class PageReader:
    """Reads pages, and keeps those that it has read."""

    def __init__(self) -> None:
        self.pages: dict[tuple[Any, ...], Page] = {}

    def read(self, obs: dict[str, Any]) -> Page:
        key = (obs["tab"], obs["url"], str(obs["elements"]))
        if key not in self.pages:
            self.pages[key] = parse_page(obs)
        return self.pages[key]


def parse_page(obs: dict[str, Any]) -> Page:
    width, height = obs["viewport"]
    page = Page(obs["url"], (width, height), [], [])
    for element, element_id in zip(obs["elements"], obs["element_ids"], strict=True):
        role, name = element["role"], element["name"]
        if element_id:
            x = round((element["x"] + element["width"] / 2) * GRID / width)
            y = round((element["y"] + element["height"] / 2) * GRID / height)
            control = Control(len(page.controls) + 1, element_id, role, name, element["value"], (x, y))
            page.controls.append(control)
            page.lines.append(control)
        elif role == "option":
            page.controls[-1].options.append(name)
        else:
            page.lines.append(name)
    return page
