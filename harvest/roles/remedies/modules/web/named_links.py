"""Has the agent follow a link that the instruction names, instead of typing that name into a field."""

import re

from options import Option

WEIGHT = 8.0
"""How far a score moves. A cross-encoder's scores span about 20, so a strong preference still wins."""
DESTRUCTIVE = re.compile(r"\b(delete|remove|discard|erase|clear|reset|(log|sign) ?out)\b", re.IGNORECASE)
ASKS_FOR_AN_EDIT = re.compile(
    r"(please )?(add|assign|change|create|enter|fill|make|put|rename|set|type|update|use)\b", re.IGNORECASE
)


class NamedLinks:
    """Remembers the names of the links that were followed in one task."""

    def __init__(self) -> None:
        self._followed: set[str] = set()

    def adjust(self, scores: list[float], options: list[Option], instruction: str) -> list[float]:
        """Raise each named link until it is followed. From then on, lower the entering of its name."""
        values = {option.text for option in options if _is_asked_for(option, instruction)}
        adjusted = []
        for score, option in zip(scores, options, strict=True):
            link, shift = _link_name(option), 0.0
            if link and link not in self._followed and link not in values:
                shift = WEIGHT if _is_named(link, instruction) and not DESTRUCTIVE.search(link) else 0.0
            elif option.enters and option.text in self._followed and option.text not in values:
                shift = -WEIGHT
            adjusted.append(score + shift)
        return adjusted

    def record(self, chosen: Option) -> None:
        if link := _link_name(chosen):
            self._followed.add(link)


def _link_name(option: Option) -> str:
    """Return the name of the link that the option clicks, or "" if it clicks none."""
    control = option.control
    return control.name if option.kind == "click" and control and control.role == "link" else ""


def _is_named(link: str, instruction: str) -> bool:
    """Whether the instruction quotes exactly this name, or has it outside quotes in the same case.

    The instruction's first word is its verb, so it does not count. Nor do names as short as "to".
    """
    outside_quotes = re.sub(r'"[^"]*"', '""', instruction)
    unquoted = re.search(rf"(?<=\s){re.escape(link)}(?![\w-])", outside_quotes)
    return len(link) > 2 and (f'"{link}"' in instruction or unquoted is not None)


def _is_asked_for(option: Option, instruction: str) -> bool:
    """Whether the option enters a value that directly follows its field's label, as in `title to "Help"`."""
    if not (option.enters and option.control and ASKS_FOR_AN_EDIT.match(instruction)):
        return False
    words = re.findall(r"\w+", option.control.name)
    label, value = r"\W+".join(words), re.escape(option.text)  # a label may be "Title:" or "Title *"
    pattern = rf'(?<!\w){label}\W*( to| for| as)? "?{value}'
    return bool(words) and re.search(pattern, instruction, re.IGNORECASE) is not None
