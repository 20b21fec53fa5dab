"""Keeps the agent from answering with the question's own words, or from a page about something else."""

import re
from typing import Any

WEIGHT = 10.0
# Quoted text, or capitalised words that do not begin a sentence.
NAME = re.compile(r'"([^"]+)"|(?<=[\w,] )([A-Z]\w+(?: [A-Z]\w+)*)')


def weighed_as_answers(scores: list[float], options: list[Any], instruction: str, page: Any) -> list[float]:
    shown = " ".join([*page.lines, *(control.value for control in page.controls)]).lower()
    elsewhere = any("".join(name).lower() not in shown for name in NAME.findall(instruction))
    asked = _words(instruction)
    poor = [option.kind == "answer" and (elsewhere or _words(option.text) <= asked) for option in options]
    return [score - WEIGHT * is_poor for score, is_poor in zip(scores, poor, strict=True)]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
