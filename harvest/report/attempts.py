"""The page's section on attempts: each one's decision, its patch, and the runs that it changed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from harvest.gates.wording import describe_change, explain_decision
from harvest.report.diffs import Diff, parse_diff
from ledger.history import Attempt, History
from ledger.overview import RunPair
from ledger.records import CheckRecord

_CHECKS = {
    "L0": "Keeps the rules for a patch",
    "L1": "Starts and passes its tests",
    "utility": "Meets the rule on score",
    "behaviour": "Works as predicted",
    "steps": "Within the cap on steps",
    "cost": "Within the cap on cost",
    "retries": "Causes no faults",
    "fitness": "Is the best variant",
}


@dataclass(frozen=True)
class ChangedTask:
    """A search task's mean score in a trial, without the patch and with it."""

    before: float
    after: float
    runs: int
    shown: RunPair
    """The runs that show the change best."""


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class AttemptView:
    """What the page shows of one attempt."""

    attempt: Attempt
    explanation: str
    change: str
    checks: Sequence[Check]
    mode_labels: Mapping[str, str]
    better: Sequence[ChangedTask]
    worse: Sequence[ChangedTask]
    assessed: Mapping[str, Sequence[RunPair]]
    """For each task, the runs on which the predictions were checked."""
    example: ChangedTask | None
    """For a promotion, the task that shows best what it does."""
    diff: Diff | None


def describe_attempts(history: History, pairs: Sequence[RunPair]) -> list[AttemptView]:
    by_task: dict[int, dict[str, list[RunPair]]] = defaultdict(lambda: defaultdict(list))
    for pair in pairs:
        by_task[pair.attempt][pair.task_id].append(pair)
    labels = {mode.id: mode.label for mode in history.modes}
    return [_describe(each, labels, by_task[each.plan.attempt]) for each in history.attempts]


def _describe(
    attempt: Attempt, labels: Mapping[str, str], tasks: Mapping[str, Sequence[RunPair]]
) -> AttemptView:
    changed = sorted(filter(None, map(_find_change, tasks.values())), key=lambda t: -abs(t.after - t.before))
    better = [task for task in changed if task.shown.change > 0]
    supported = {verdict.task_id for verdict in attempt.verdicts if verdict.verdict == "supported"}
    shows_best = max(better, key=lambda task: task.shown.task_id in supported, default=None)
    example = shows_best if attempt.promoted else None
    return AttemptView(
        attempt=attempt,
        explanation=explain_decision(attempt),
        change=describe_change(attempt.decision) if attempt.decision else "",
        checks=[_describe_check(gate) for gate in attempt.gates],
        mode_labels={mode: labels.get(mode, mode) for mode in attempt.plan.modes},
        better=better,
        worse=[task for task in changed if task.shown.change < 0],
        assessed={task: [pair for pair in pairs if not pair.fresh] for task, pairs in tasks.items()},
        example=example,
        diff=parse_diff(attempt.patch.diff) if attempt.patch else None,
    )


def _find_change(pairs: Sequence[RunPair]) -> ChangedTask | None:
    """Say how a task changed. It got worse if the patch itself spoilt any run, whatever its mean did."""
    before, after = fmean(p.score_before for p in pairs), fmean(p.score_after for p in pairs)
    change = round(after - before, 9)
    if change < 0 or any(pair.replayed and pair.change < 0 for pair in pairs):
        shown = min(pairs, key=lambda pair: (pair.change, not pair.replayed))
    elif change > 0:
        shown = max(pairs, key=lambda pair: (pair.change, pair.replayed))
    else:
        return None
    return ChangedTask(before, after, len(pairs), shown)


def _describe_check(gate: CheckRecord) -> Check:
    """Name a gate by what it asks. Its reason is given only where the decision's words do not cover it."""
    details = {"utility": gate.reason.partition("). ")[2], "behaviour": "", "retries": ""}
    return Check(_CHECKS.get(gate.gate, gate.gate), gate.passed, details.get(gate.gate, gate.reason))
