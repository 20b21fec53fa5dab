"""Keeps the agent from answering with the question's own words, or from a page about something else."""

import re

from options import Option
from page import Page

WEIGHT = 10.0
"""How far the score of a poor answer falls."""
NAME = re.compile(r'"([^"]+)"|(?<=[\w,] )([A-Z]\w+(?: [A-Z]\w+)*)')
"""Quoted text, or capitalised words that do not begin a sentence."""
DESTRUCTIVE = re.compile(r"\b(delete|remove|discard|erase|clear|reset|(log|sign) ?out)\b", re.IGNORECASE)


def adjust_answers(scores: list[float], options: list[Option], instruction: str, page: Page) -> list[float]:
    """Lower the poor answers. Destructive clicks fall with them, as a question never calls for one."""
    if not any(option.kind == "answer" for option in options):
        return scores
    shown = " ".join([*page.lines, *(control.value for control in page.controls)]).lower()
    wrong_page = any("".join(name).lower() not in shown for name in NAME.findall(instruction))

    def is_poor(option: Option) -> bool:
        if option.kind == "answer":
            return wrong_page or _words(option.text) <= _words(instruction)
        return DESTRUCTIVE.search(option.description) is not None

    return [score - WEIGHT * is_poor(option) for score, option in zip(scores, options, strict=True)]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
