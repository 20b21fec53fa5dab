"""The page's section on attempts: what was planned and predicted, and what the gates found."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harvest.report.contrast import BeforeAfter, find_before_after
from harvest.report.diffs import Diff, parse_diff
from harvest.report.gallery import Gallery
from harvest.report.runs import SearchRuns
from ledger.history import Attempt, History
from ledger.records import AssessmentRecord, Finding, Prediction


@dataclass(frozen=True)
class PredictionOutcome:
    """A prediction, and the Validator's assessment of it on each task."""

    prediction: Prediction
    assessments: Sequence[AssessmentRecord]

    @property
    def counts(self) -> Counter[str]:
        return Counter(assessment.verdict for assessment in self.assessments)


@dataclass(frozen=True)
class AttemptView:
    """What the page shows of one attempt."""

    attempt: Attempt
    mode_labels: Sequence[str]
    outcomes: Sequence[PredictionOutcome]
    example_runs: Mapping[str, Sequence[str | None]]
    """For each assessed task, a run by the base harness and one by the patched harness."""
    diff: Diff | None
    contrast: BeforeAfter | None


def prediction_outcomes(attempt: Attempt) -> tuple[PredictionOutcome, ...]:
    return tuple(
        PredictionOutcome(prediction, [each for each in attempt.verdicts if each.prediction == prediction.id])
        for prediction in attempt.plan.predictions
    )


def describe_attempt(
    attempt: Attempt, history: History, findings: Sequence[Finding], runs: SearchRuns, gallery: Gallery
) -> AttemptView:
    plan, patch, contrast = attempt.plan, attempt.patch, None
    labels = {mode.id: mode.label for mode in history.modes}
    epochs = {round.number: round.epoch for round in history.rounds}
    if attempt.promoted and plan.round in epochs:
        aimed_at = {name for mode in history.modes if mode.id in plan.modes for name in mode.findings}
        diagnosed = {finding.rollout for finding in findings if finding.id in aimed_at}
        contrast = find_before_after(attempt, epochs[plan.round], diagnosed, runs, gallery)

    def first_run(harness: str, task: str) -> str | None:
        return next((rollout.id for rollout in runs.find(harness, task, epochs.get(plan.round, 0))), None)

    harnesses = (plan.base, patch.harness if patch else "")
    return AttemptView(
        attempt=attempt,
        mode_labels=list(dict.fromkeys(labels.get(mode, mode) for mode in plan.modes)),
        outcomes=prediction_outcomes(attempt),
        example_runs={a.task_id: [first_run(h, a.task_id) for h in harnesses] for a in attempt.verdicts},
        diff=parse_diff(patch.diff) if patch else None,
        contrast=contrast,
    )
