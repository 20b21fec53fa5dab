"""The page's section on attempts: each one's patch and, for a promotion, a run before it and one after."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from gaft import RunFacts
from harvest.report.diffs import Diff, parse_diff
from harvest.report.gallery import Gallery, Screenshot
from harvest.report.runs import SearchRuns
from ledger.history import Attempt, History
from ledger.records import Finding, Rollout

MAX_STEPS = 8


@dataclass(frozen=True)
class Filmstrip:
    """One run's screens before its first steps and after its last, with the scores of all its repeats."""

    rollout: Rollout
    facts: RunFacts
    shots: Sequence[Screenshot]
    end: Screenshot | None
    scores: Sequence[float]


@dataclass(frozen=True)
class AttemptView:
    """What the page shows of one attempt."""

    attempt: Attempt
    mode_labels: Sequence[str]
    example_runs: Mapping[str, Sequence[str | None]]
    """For each assessed task, a run by the base harness and one by the patched harness."""
    diff: Diff | None
    before_and_after: Sequence[Filmstrip]


def describe_attempt(
    attempt: Attempt, history: History, findings: Sequence[Finding], runs: SearchRuns, gallery: Gallery
) -> AttemptView:
    plan, patch = attempt.plan, attempt.patch
    labels = {mode.id: mode.label for mode in history.modes}
    epoch = {round.number: round.epoch for round in history.rounds}.get(plan.round, 0)
    aimed_at = {name for mode in history.modes if mode.id in plan.modes for name in mode.findings}
    diagnosed = {finding.rollout for finding in findings if finding.id in aimed_at}

    def first_run(harness: str, task: str) -> str | None:
        return next((rollout.id for rollout in runs.find(harness, task, epoch)), None)

    harnesses = (plan.base, patch.harness if patch else "")
    return AttemptView(
        attempt=attempt,
        mode_labels=list(dict.fromkeys(labels.get(mode, mode) for mode in plan.modes)),
        example_runs={a.task_id: [first_run(h, a.task_id) for h in harnesses] for a in attempt.verdicts},
        diff=parse_diff(patch.diff) if patch else None,
        before_and_after=_pick_before_and_after(attempt, epoch, diagnosed, runs, gallery),
    )


def _pick_before_and_after(
    attempt: Attempt, epoch: int, diagnosed_rollouts: Collection[str], runs: SearchRuns, gallery: Gallery
) -> Sequence[Filmstrip]:
    """Pick the predicted task that a promotion helped most, preferring those that supported the prediction.

    Its "before" is one of `diagnosed_rollouts` if possible, since other runs may fail for other reasons.
    """
    if not attempt.promoted or attempt.patch is None:
        return ()
    supported = {verdict.task_id for verdict in attempt.verdicts if verdict.verdict == "supported"}
    tasks = [task for prediction in attempt.plan.predictions for task in prediction.tasks]
    old = {task: runs.find(attempt.plan.base, task, epoch) for task in tasks}
    new = {task: runs.find(attempt.patch.harness, task, epoch) for task in tasks}
    gains = {
        task: fmean(run.score for run in new[task]) - fmean(run.score for run in old[task])
        for task in tasks
        if old[task] and new[task]
    }
    for task in sorted(gains, key=lambda task: (task in supported, gains[task]), reverse=True):
        worst = min(old[task], key=lambda run: (run.id not in diagnosed_rollouts, run.score, run.repeat))
        best = max(new[task], key=lambda run: (run.score, -run.repeat))
        if (before := runs.facts(worst)) and (after := runs.facts(best)):
            return _filmstrip(worst, before, old[task], gallery), _filmstrip(best, after, new[task], gallery)
    return ()


def _filmstrip(rollout: Rollout, facts: RunFacts, repeats: Sequence[Rollout], gallery: Gallery) -> Filmstrip:
    shots = [gallery.screenshot(rollout.id, step.step.number, "before") for step in facts.steps[:MAX_STEPS]]
    end = gallery.screenshot(rollout.id, -1, "after") if facts.steps else None
    return Filmstrip(rollout, facts, shots, end, [run.score for run in repeats])
