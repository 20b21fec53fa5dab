"""Picks one task's run before a promoted patch and one after it, to show as strips of screenshots."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean

from gaft import RunFacts
from harvest.report.gallery import Gallery, Screenshot
from harvest.report.runs import SearchRuns
from ledger.history import Attempt
from ledger.records import Rollout

MAX_STEPS = 8


@dataclass(frozen=True)
class FilmstripFrame:
    """The screen before one step, with what the agent said there."""

    step: int
    caption: str
    shot: Screenshot


@dataclass(frozen=True)
class Filmstrip:
    """One run's first screens and its last, with its score."""

    rollout: str
    score: float
    frames: tuple[FilmstripFrame, ...]
    end: Screenshot | None
    left_out: int
    mean: float
    """The mean score of all `repeats` runs of the task."""
    repeats: int
    judged: bool


@dataclass(frozen=True)
class BeforeAfter:
    """One task's run before a patch and after it."""

    task_id: str
    instruction: str | None
    before: Filmstrip
    after: Filmstrip


def find_before_after(
    attempt: Attempt, epoch: int, diagnosed_rollouts: Collection[str], runs: SearchRuns, gallery: Gallery
) -> BeforeAfter | None:
    """Pick the predicted task that gained most, preferring those that supported the prediction.

    Its "before" is one of `diagnosed_rollouts` if possible, since other runs may fail for other reasons.
    """
    if attempt.patch is None:
        return None
    supported = {verdict.task_id for verdict in attempt.verdicts if verdict.verdict == "supported"}
    tasks = dict.fromkeys(task for prediction in attempt.plan.predictions for task in prediction.tasks)
    candidates = [
        (task, old, new)
        for task in tasks
        if (old := runs.find(attempt.plan.base, task, epoch))
        and (new := runs.find(attempt.patch.harness, task, epoch))
    ]
    candidates.sort(
        key=lambda each: (each[0] in supported, _mean_score(each[2]) - _mean_score(each[1])), reverse=True
    )
    for task, old, new in candidates:
        failing = min(
            old, key=lambda rollout: (rollout.id not in diagnosed_rollouts, rollout.score, rollout.repeat)
        )
        best = max(new, key=lambda rollout: (rollout.score, -rollout.repeat))
        if (before := runs.facts(failing)) and (after := runs.facts(best)):
            strips = (
                _build_filmstrip(failing, before, old, gallery),
                _build_filmstrip(best, after, new, gallery),
            )
            return BeforeAfter(task, before.run.instruction, *strips)
    return None


def _mean_score(rollouts: Sequence[Rollout]) -> float:
    return fmean(rollout.score for rollout in rollouts)


def _build_filmstrip(
    rollout: Rollout, facts: RunFacts, repeats: Sequence[Rollout], gallery: Gallery
) -> Filmstrip:
    frames = tuple(
        FilmstripFrame(
            step.step.number, step.step.text.strip() or step.step.source, gallery.screenshot(step, "before")
        )
        for step in facts.steps[:MAX_STEPS]
    )
    end = gallery.screenshot(facts.steps[-1], "after") if facts.steps else None
    left_out = len(facts.steps) - len(frames)
    return Filmstrip(
        rollout.id,
        rollout.score,
        frames,
        end,
        left_out,
        _mean_score(repeats),
        len(repeats),
        bool(rollout.judge),
    )
