"""What changed between two arms of imported runs: the score, the tasks won and lost, and the modes."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean

from gaft import RunFacts
from gaft.languages.idioms import essential_code
from harvest.formatting import counted, points
from harvest.report.run_data import find_parting
from harvest.stats import holm, paired_mean, permutation_p
from ledger.imports import ImportedArm, ImportedRun
from ledger.records import Finding, Mode

ERROR = 0.05
"""How often a comparison of equals may claim any difference, in a score or in a mode."""
OTHERS_ERROR = 0.01
"""The part of that for the modes and the infeasible tasks. They get all of it once the main score differs."""
Paired = tuple[list[ImportedRun], list[ImportedRun]]
"""One task's scored runs in the baseline, and in the other arm."""


@dataclass(frozen=True)
class Difference:
    """A mean over the tasks that both arms scored, before and after."""

    tasks: int
    before: float
    after: float
    change: float
    interval: tuple[float, float]
    p: float
    """How often run-to-run noise alone gives so large a change, after Holm's correction."""
    established: bool = False


@dataclass(frozen=True)
class Parting:
    """The first step at which a run of each arm differ, and what each did there."""

    step: int
    before_run: str
    after_run: str
    before_action: str
    after_action: str


@dataclass(frozen=True)
class TaskChange:
    task_id: str
    domain: str
    feasible: bool
    before: float
    after: float
    parting: Parting | None
    """None if the runs did the same, or their steps are not known."""


@dataclass(frozen=True)
class ModeChange:
    """A failure mode's share of the runs, in each arm."""

    id: str
    label: str
    category: str
    share: Difference

    @property
    def trend(self) -> str:
        if not (change := round(self.share.change, 9)):
            return "the same"
        return ("grew" if change > 0 else "shrank") + ("" if self.share.established else ", maybe by chance")


@dataclass(frozen=True)
class ArmComparison:
    """An arm against its baseline. A difference is None if they share no scored task of that kind."""

    before: str
    after: str
    feasible: Difference | None
    infeasible: Difference | None
    won: tuple[TaskChange, ...]
    lost: tuple[TaskChange, ...]
    modes: tuple[ModeChange, ...]
    """From the one that shrank most to the one that grew most."""
    unpaired_tasks: int
    unscored_before: int
    unscored_after: int

    @property
    def main(self) -> Difference | None:
        return self.feasible or self.infeasible

    @property
    def verdict(self) -> str:
        """The answer to "what did my change do?", in a few sentences."""
        if self.main is None:
            return f"{self.after} and {self.before} share no scored task, so they cannot be compared."
        kind = "task" if self.infeasible is None else "feasible task" if self.feasible else "infeasible task"
        parts = [_describe_difference(f"{self.after} against {self.before}", self.main, kind)]
        if self.feasible and self.infeasible:
            parts.append(_describe_difference("Apart from those", self.infeasible, "infeasible task"))
        if self.unpaired_tasks:
            parts.append(f"Left out, as one side has no score: {counted(self.unpaired_tasks, 'task')}.")
        if self.unscored_before != self.unscored_after:
            counts = f"{self.unscored_before} before and {self.unscored_after} after"
            parts.append(
                f"Runs with no score are not counted: {counts}. Check that the change did not cause them."
            )
        return " ".join(parts)


def compare_arms(
    arms: Sequence[ImportedArm],
    runs: Sequence[ImportedRun],
    findings: Sequence[Finding],
    modes: Sequence[Mode],
    facts: Mapping[str, RunFacts],
) -> list[ArmComparison]:
    """Compare each arm with its baseline. `facts`, by run id, may lack runs whose folders are gone."""
    run_of = {finding.id: finding.rollout for finding in findings}
    members = [(mode, {run_of[name] for name in mode.findings}) for mode in modes]
    found = [_compare(arm.baseline, arm.name, runs, members, facts) for arm in arms if arm.baseline]
    found = [one for one in found if one.main or len(found) == 1]
    mains = [one.main for one in found if one.main]
    shares = [mode.share for one in found for mode in one.modes]
    others = [*(one.infeasible for one in found if one.feasible and one.infeasible), *shares]
    first = _test_together(mains, ERROR - OTHERS_ERROR)
    second = _test_together(others, ERROR if any(each.established for each in first) else OTHERS_ERROR)
    tested = dict(zip(map(id, [*mains, *others]), [*first, *second], strict=True))
    return [
        replace(
            one,
            feasible=tested.get(id(one.feasible)),
            infeasible=tested.get(id(one.infeasible)),
            modes=tuple(replace(mode, share=tested[id(mode.share)]) for mode in one.modes),
        )
        for one in found
    ]


def _compare(
    before: str,
    after: str,
    runs: Sequence[ImportedRun],
    members: Sequence[tuple[Mode, set[str]]],
    facts: Mapping[str, RunFacts],
) -> ArmComparison:
    tasks: dict[str, Paired] = defaultdict(lambda: ([], []))
    for run in (run for run in runs if run.arm in (before, after)):
        tasks[run.task_id][run.arm == after].extend([] if run.score is None else [run])
    paired = [task for task in tasks.values() if all(task)]
    infeasible = {run.task_id for run in runs if run.feasible is False}
    changed = [_task_change(task, infeasible, facts) for task in paired if _change(task, _score)]
    changed.sort(key=lambda task: -abs(task.after - task.before))
    shares = [(mode, _difference(paired, _membership(ids))) for mode, ids in members]
    modes = [ModeChange(m.id, m.label, m.category, s) for m, s in shares if s and (s.before or s.after)]
    return ArmComparison(
        before,
        after,
        feasible=_difference([task for task in paired if task[0][0].task_id not in infeasible], _score),
        infeasible=_difference([task for task in paired if task[0][0].task_id in infeasible], _score),
        won=tuple(task for task in changed if task.after > task.before),
        lost=tuple(task for task in changed if task.after < task.before),
        modes=tuple(sorted(modes, key=lambda mode: mode.share.change)),
        unpaired_tasks=len(tasks) - len(paired),
        unscored_before=sum(run.arm == before and run.score is None for run in runs),
        unscored_after=sum(run.arm == after and run.score is None for run in runs),
    )


def _score(run: ImportedRun) -> float:
    return run.score or 0.0


def _membership(run_ids: set[str]) -> Callable[[ImportedRun], float]:
    return lambda run: float(run.id in run_ids)


def _change(task: Paired, measure: Callable[[ImportedRun], float]) -> float:
    return round(fmean(map(measure, task[1])) - fmean(map(measure, task[0])), 9)


def _difference(tasks: Sequence[Paired], measure: Callable[[ImportedRun], float]) -> Difference | None:
    if not tasks:
        return None
    values = [(list(map(measure, before)), list(map(measure, after))) for before, after in tasks]
    before, after = (fmean(fmean(task[side]) for task in values) for side in (0, 1))
    mean = paired_mean([_change(task, measure) for task in tasks], 1 - ERROR)
    return Difference(len(tasks), before, after, mean.value, (mean.low, mean.high), permutation_p(values))


def _test_together(differences: Sequence[Difference], error: float) -> list[Difference]:
    """Decide which differences exceed noise, by Holm's method."""
    tested = []
    for each, p in zip(differences, holm([each.p for each in differences]), strict=True):
        low, high = each.interval
        # The interval must not claim what the test does not.
        interval = (low, high) if p <= error else (min(low, 0.0), max(high, 0.0))
        tested.append(replace(each, p=p, established=p <= error, interval=interval))
    return tested


def _task_change(task: Paired, infeasible: set[str], facts: Mapping[str, RunFacts]) -> TaskChange:
    first, (before, after) = task[0][0], (fmean(map(_score, side)) for side in task)
    # Of the pairs of runs that show the change, the one that stays together longest says most.
    pairs = [pair for pair in product(*task) if (_score(pair[1]) - _score(pair[0])) * (after - before) > 0]
    partings = (_find_parting(old.id, new.id, facts) for old, new in pairs)
    parting = max(filter(None, partings), key=lambda parting: parting.step, default=None)
    return TaskChange(first.task_id, first.domain, first.task_id not in infeasible, before, after, parting)


def _find_parting(before: str, after: str, facts: Mapping[str, RunFacts]) -> Parting | None:
    if before not in facts or after not in facts:
        return None
    runs = facts[before].run, facts[after].run
    if (step := find_parting(*runs)) is None:
        return None
    old, new = (essential_code(run.steps[step - 1]) if run.steps[step - 1 :] else "(ended)" for run in runs)
    return Parting(step, before, after, old or "(no action)", new or "(no action)")


def _describe_difference(subject: str, difference: Difference, kind: str) -> str:
    low, high = difference.interval
    scores = f"from {difference.before:.1%} to {difference.after:.1%}"
    figures = f"{points(difference.change)} points, {scores}, on {counted(difference.tasks, kind)}"
    text = f"{subject}: {figures} (95% interval {points(low)} to {points(high)})."
    p = "p < 0.001" if difference.p < 0.001 else f"p = {difference.p:.2g}"
    if not difference.established:
        return f"{text} Run-to-run noise could explain that ({p})."
    caveat = " It rests on few tasks, and may not hold for others." if low <= 0 <= high else ""
    return f"{text} That exceeds run-to-run noise ({p}).{caveat}"
