"""Finds the search tasks whose runs a patch changed, and the step at which the old and the new run part."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Literal

from gaft import ActionKind, Run, read_run
from gaft.languages.idioms import essential_code
from harvest.report.run_data import find_parting
from ledger.records import Rollout
from ledger.replays import PAIRS_DRAW

MAX_WORDS_CHARS = 120
"""Longer words are the agent's reasoning, not a name for its action."""
Direction = Literal["worse", "better", "same"]


@dataclass(frozen=True)
class ChangedTask:
    """One task's runs without a patch and with it."""

    task_id: str
    direction: Direction
    """Worse if any repeated run fell, even where the task's mean did not."""
    before: tuple[float, ...]
    after: tuple[float, ...]
    instruction: str | None = None
    step: int | None = None
    """None if the runs took the same actions, or their files are gone."""
    old_action: str = ""
    new_action: str = ""
    new_ending: str = ""
    """The new run's last action, if it came later."""
    infeasible: bool = False
    """Whether one of the two runs passed by giving up."""

    @property
    def mean_fell(self) -> bool:
        return fmean(self.after) < fmean(self.before)


def find_changed_tasks(state: Path, before: Sequence[Rollout], after: Sequence[Rollout]) -> list[ChangedTask]:
    """Compare the runs of each task that both sides ran. The largest changes come first."""
    tasks = defaultdict[str, tuple[list[Rollout], list[Rollout]]](lambda: ([], []))
    for side, runs in enumerate((before, after)):
        for run in runs:
            tasks[run.task_id][side].append(run)
    found = [_compare(state, *tasks[task]) for task in sorted(tasks) if all(tasks[task])]
    return sorted(filter(None, found), key=lambda task: -abs(fmean(task.after) - fmean(task.before)))


def _compare(state: Path, before: list[Rollout], after: list[Rollout]) -> ChangedTask | None:
    # A run that repeats an old one differs from it only through the patch. Separate runs also differ by luck.
    repeated = [(old, new) for old, new in product(before, after) if new.source == old.id]
    pairs = [*repeated, *product(before, after)]
    change = _change(before, after)
    # A gate adds fresh pairs where it sees a change, and those must not hide a fall in the usual runs.
    usual = _change(*([r for r in runs if not r.draw.startswith(PAIRS_DRAW)] for runs in (before, after)))
    direction: Direction
    if min(change, usual) < 0 or any(new.score < old.score for old, new in repeated):
        direction, shown = "worse", [(old, new) for old, new in pairs if new.score < old.score]
    elif change > 0:
        direction, shown = "better", [(old, new) for old, new in pairs if new.score > old.score]
    else:
        direction, shown = "same", [(old, new) for old, new in repeated if new.live]
    task, scores = before[0].task_id, (tuple(r.score for r in before), tuple(r.score for r in after))
    instruction = None
    for pair in shown:
        try:
            old_run, new_run = (read_run(state / rollout.path) for rollout in pair)
        except FileNotFoundError:
            continue
        instruction = old_run.instruction
        if step := find_parting(old_run, new_run):
            actions = _describe_step(old_run, step), _describe_step(new_run, step)
            last = max((each.number for each in new_run.steps if each.inputs or each.answer), default=0)
            ending = _describe_step(new_run, last) if last > step else ""
            infeasible = any(map(_passed_by_giving_up, pair, (old_run, new_run)))
            return ChangedTask(task, direction, *scores, instruction, step, *actions, ending, infeasible)
    return None if direction == "same" else ChangedTask(task, direction, *scores, instruction)


def _change(before: Sequence[Rollout], after: Sequence[Rollout]) -> float:
    if not (before and after):
        return 0.0
    return round(fmean(run.score for run in after) - fmean(run.score for run in before), 9)


def _passed_by_giving_up(rollout: Rollout, run: Run) -> bool:
    return rollout.score > 0 and any(a.kind is ActionKind.fail for step in run.steps for a in step.actions)


def _describe_step(run: Run, number: int) -> str:
    """Give a step's action, with the name of the control that it aims at, or else the agent's few words."""
    if number > len(run.steps):
        return "(the harness crashed)" if run.status == "crashed" else "(the run had ended)"
    step = run.steps[number - 1]
    named = next((action.element for action in step.actions if action.element and action.element.name), None)
    code = "; ".join(essential_code(step).splitlines()) or "(no action)"
    if named:
        return f"{code} on {named}"
    return f"{code} ({step.text})" if len(step.text) <= MAX_WORDS_CHARS and step.text not in code else code
