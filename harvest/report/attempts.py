"""Every attempt: what was planned, what was predicted, and what the gates made of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from harvest.report.contrast import BeforeAfter, find_before_after
from harvest.report.diffs import Diff, parse_diff
from harvest.report.gallery import Gallery
from harvest.report.runs import SearchRuns
from ledger.history import Attempt, History
from ledger.records import AssessmentRecord, CheckRecord, Decision, Finding, Plan, Prediction


@dataclass(frozen=True)
class TaskVerdict:
    verdict: AssessmentRecord
    before: str | None
    after: str | None
    """A run of the task by the patched harness, as `before` is one by its base."""


@dataclass(frozen=True)
class PredictionCounts:
    prediction: Prediction
    supported: int
    refuted: int
    inconclusive: int
    verdicts: tuple[TaskVerdict, ...]


@dataclass(frozen=True)
class AttemptView:
    plan: Plan
    targets: tuple[str, ...]
    """The labels of the modes that the plan aims at."""
    tallies: tuple[PredictionCounts, ...]
    gates: tuple[CheckRecord, ...]
    decision: Decision | None
    promoted: bool
    diff: Diff | None
    contrast: BeforeAfter | None


def describe_attempts(
    history: History, findings: Sequence[Finding], runs: SearchRuns, gallery: Gallery
) -> tuple[AttemptView, ...]:
    labels = {mode.id: mode.label for mode in history.modes}
    epochs = {round.number: round.epoch for round in history.rounds}
    views = []
    for attempt in history.attempts:
        plan, contrast = attempt.plan, None
        if attempt.promoted and plan.round in epochs:
            aimed_at = {name for mode in history.modes if mode.id in plan.modes for name in mode.findings}
            diagnosed = {finding.rollout for finding in findings if finding.id in aimed_at}
            contrast = find_before_after(attempt, epochs[plan.round], diagnosed, runs, gallery)
        views.append(
            AttemptView(
                plan=plan,
                targets=tuple(dict.fromkeys(labels.get(mode, mode) for mode in plan.modes)),
                tallies=tuple(
                    _tally(attempt, each, epochs.get(plan.round, 0), runs) for each in plan.predictions
                ),
                gates=attempt.gates,
                decision=attempt.decision,
                promoted=attempt.promoted,
                diff=parse_diff(attempt.patch.diff) if attempt.patch else None,
                contrast=contrast,
            )
        )
    return tuple(views)


def _tally(attempt: Attempt, prediction: Prediction, epoch: int, runs: SearchRuns) -> PredictionCounts:
    def run_by(harness: str, task: str) -> str | None:
        return next((rollout.id for rollout in runs.find(harness, task, epoch)), None)

    patched = attempt.patch.harness if attempt.patch else ""
    verdicts = tuple(
        TaskVerdict(verdict, run_by(attempt.plan.base, verdict.task_id), run_by(patched, verdict.task_id))
        for verdict in attempt.verdicts
        if verdict.prediction == prediction.id
    )
    count = Counter(each.verdict.verdict for each in verdicts)
    return PredictionCounts(prediction, count["supported"], count["refuted"], count["inconclusive"], verdicts)
