"""Adds to a rejection what its gate leaves unsaid: that the candidate gained, or that it crashed."""

from collections import Counter
from collections.abc import Collection, Iterable
from statistics import fmean

from harvest.campaign.trial import RolloutTrial
from harvest.formatting import counted
from harvest.gates.trial import TrialResult
from harvest.models.prompting import clipped
from ledger.records import Rollout

MAX_ERROR_CHARS = 200


def explain_rejection(trial: RolloutTrial, result: TrialResult) -> str:
    """Return the reason for a rejection. The Engineer reads it, so it quotes only search runs."""
    sentences = [result.reason]
    incumbent, candidate = (list(runs.values()) for runs in trial.rollouts.values())
    if [check.gate for check in result.checks if not check.passed] == ["behaviour"]:
        old, new = (_task_means(runs, trial.predicted) for runs in (incumbent, candidate))
        change = fmean([new[task] - old[task] for task in new if task in old] or [0])
        gain = f"The score changed by {100 * change:+.1f} points on the predicted tasks"
        if result.validation_change is not None:
            gain += f", and by {100 * result.validation_change:+.1f} on validation"
        sentences.append(f"{gain}.")
    searched = [run for run in candidate if run.task_id in trial.search]
    if errors := Counter(_last_line(run) for run in searched if run.status != "completed"):
        sentences.append(
            f"The candidate crashed in {errors.total():,} of {counted(len(searched), 'search run')}, "
            f"most often with: {errors.most_common(1)[0][0]}"
        )
    return " ".join(sentences)


def _task_means(runs: Iterable[Rollout], tasks: Collection[str]) -> dict[str, float]:
    scores: dict[str, list[float]] = {}
    for run in (run for run in runs if run.task_id in tasks):
        scores.setdefault(run.task_id, []).append(run.score)
    return {task: fmean(each) for task, each in scores.items()}


def _last_line(run: Rollout) -> str:
    """Return the line on which a traceback names its cause."""
    return clipped(((run.error or "").strip() or run.status).splitlines()[-1], MAX_ERROR_CHARS)
