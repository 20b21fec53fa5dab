"""The page as the agent reads it: its controls, and its lines of text."""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any


@dataclass(frozen=True)
class Control:
    id: str
    role: str
    name: str
    value: str = ""
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Page:
    url: str
    controls: tuple[Control, ...]
    lines: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """Those that came with the task."""


def read_page(obs: dict[str, Any]) -> Page:
    controls: list[Control] = []
    for element_id, element in zip(obs["element_ids"], obs["elements"], strict=True):
        if element["interactive"]:
            controls.append(Control(element_id, element["role"], element["name"], element["value"]))
        elif element["role"] == "option" and controls:
            controls[-1] = replace(controls[-1], choices=(*controls[-1].choices, element["name"]))
    words = [element for element in obs["elements"] if element["role"] in ("text", "link")]
    rows = groupby(words, key=lambda element: element["y"])
    lines = [" ".join(element["name"] for element in row) for _, row in rows]
    return Page(obs["url"], tuple(controls), tuple(lines), tuple(obs.get("files", ())))
