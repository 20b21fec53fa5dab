"""The result of `harvest tasks check` for one task, whichever environment proved it."""

from collections.abc import Sized
from dataclasses import dataclass


@dataclass(frozen=True)
class Proof:
    domain: str
    task_id: str
    problems: tuple[str, ...]
    near_miss_fails_because: str | None = None


def missing_solutions(reference: Sized, near_miss: Sized) -> tuple[str, ...]:
    solutions = {"reference": reference, "near_miss": near_miss}
    return tuple(f"it has no {name}" for name, moves in solutions.items() if not len(moves))


def picture_name(task_id: str, solution: str) -> str:
    return f"{task_id}-{solution.replace(' ', '-')}.png"
