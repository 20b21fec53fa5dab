"""One task's run before a promoted patch and after it, as strips of screenshots."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean

from gaft import RunFacts
from harvest.report.gallery import Gallery, Shot
from harvest.report.runs import SearchRuns
from ledger.history import Attempt
from ledger.records import Rollout

MAX_STEPS = 8


@dataclass(frozen=True)
class StripFrame:
    step: int
    caption: str
    shot: Shot


@dataclass(frozen=True)
class Strip:
    rollout: str
    score: float
    frames: tuple[StripFrame, ...]
    end: Shot | None
    left_out: int
    mean: float
    """Over all `repeats` runs of the task, so that the one shown can be put in proportion."""
    repeats: int
    judged: bool


@dataclass(frozen=True)
class Contrast:
    task_id: str
    instruction: str | None
    before: Strip
    after: Strip


def find_contrast(
    attempt: Attempt, epoch: int, diagnosed: Collection[str], runs: SearchRuns, gallery: Gallery
) -> Contrast | None:
    """The clearest case: the predicted task that gained most, among those that bore the prediction out.

    `diagnosed` are the rollouts that show the modes aimed at. A task's other runs may fail for other reasons.
    """
    if attempt.patch is None:
        return None
    supported = {verdict.task_id for verdict in attempt.verdicts if verdict.verdict == "supported"}
    tasks = dict.fromkeys(task for prediction in attempt.plan.predictions for task in prediction.tasks)
    cases = [
        (task, old, new)
        for task in tasks
        if (old := runs.of(attempt.plan.base, task, epoch))
        and (new := runs.of(attempt.patch.harness, task, epoch))
    ]
    cases.sort(key=lambda case: (case[0] in supported, _mean(case[2]) - _mean(case[1])), reverse=True)
    for task, old, new in cases:
        failing = min(old, key=lambda rollout: (rollout.id not in diagnosed, rollout.score, rollout.repeat))
        best = max(new, key=lambda rollout: (rollout.score, -rollout.repeat))
        if (before := runs.facts(failing)) and (after := runs.facts(best)):
            strips = _strip(failing, before, old, gallery), _strip(best, after, new, gallery)
            return Contrast(task, before.run.instruction, *strips)
    return None


def _mean(rollouts: Sequence[Rollout]) -> float:
    return fmean(rollout.score for rollout in rollouts)


def _strip(rollout: Rollout, facts: RunFacts, repeats: Sequence[Rollout], gallery: Gallery) -> Strip:
    frames = tuple(
        StripFrame(step.step.number, step.step.text.strip() or step.step.source, gallery.shot(step, "before"))
        for step in facts.steps[:MAX_STEPS]
    )
    end = gallery.shot(facts.steps[-1], "after") if facts.steps else None
    left_out = len(facts.steps) - len(frames)
    return Strip(
        rollout.id, rollout.score, frames, end, left_out, _mean(repeats), len(repeats), bool(rollout.judge)
    )
