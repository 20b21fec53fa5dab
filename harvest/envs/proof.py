"""Proves a task's verifier: the untouched state and a near miss fail, and the reference solution passes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from harvest.errors import InfrastructureError

Step = TypeVar("Step")
TaskName = tuple[str, str]
"""A task's domain and id."""


@dataclass(frozen=True)
class Proof:
    """The result of `harvest tasks check` for one task. It is proved if there are no problems."""

    domain: str
    task_id: str
    problems: tuple[str, ...]
    near_miss_fails_because: str | None = None


@dataclass(frozen=True)
class SolutionRun:
    """What happened when a solution's steps were run from a clean state."""

    passed_before: bool
    stopped_at: str | None
    failure_reason: str | None
    screenshot: Callable[[], bytes]
    changed_nothing: bool = False


def prove_task(
    name: TaskName,
    reference: Sequence[Step],
    near_miss: Sequence[Step],
    run_solution: Callable[[Sequence[Step]], SolutionRun],
    screenshots: Path | None,
) -> Proof:
    """Run both of a task's solutions, and list what keeps its verifier from being proved."""
    solutions, problems = {"reference": reference, "near miss": near_miss}, list[str]()
    if missing := [label.replace(" ", "_") for label, steps in solutions.items() if not steps]:
        return Proof(*name, tuple(f"it has no {key}" for key in missing))
    for label, steps in solutions.items():
        try:
            run, first = run_solution(steps), label == "reference"
            if screenshots is not None:
                (screenshots / f"{name[1]}-{label.replace(' ', '-')}.png").write_bytes(run.screenshot())
        except InfrastructureError as error:
            return Proof(*name, (*problems, str(error)))
        if run.passed_before and "the untouched state passes" not in problems:
            problems.append("the untouched state passes" if first else "a reset does not undo the reference")
        if run.stopped_at:
            problems.append(f"the {label} stops at {run.stopped_at}")
        elif first:
            problems += [f"the reference fails: {run.failure_reason}"] if run.failure_reason else []
        elif run.failure_reason is None:
            problems.append("the near miss passes")
        elif run.changed_nothing:
            problems.append("the near miss changes no file, so it proves nothing")
    return Proof(*name, tuple(problems), run.failure_reason)
