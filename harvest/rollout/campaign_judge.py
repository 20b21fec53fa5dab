"""The judge that a campaign may take for its scores, and the tasks that it scores."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from harvest.config import JudgeSettings
from harvest.errors import InputError
from harvest.judge import Calibration, Judge, read_calibration
from harvest.models.client import MeteredClient
from harvest.models.registry import ModelRegistry
from harvest.records import Task, digest
from ledger.judgings import JudgeAccuracy, JudgeAccuracyRecord
from ledger.writer import Ledger

ROLE = "judge"


@dataclass(frozen=True)
class CampaignJudge:
    judge: Judge
    accuracy: JudgeAccuracy


def load_judge(settings: JudgeSettings, models: ModelRegistry, ledger: Ledger) -> CampaignJudge | None:
    """Refuses a judge that its calibration does not vouch for. It is asked nothing."""
    if settings.model is None:
        return None
    path, line = models.folder / settings.calibration, models.client(settings.model)
    calibration, served = read_calibration(path), line.model.fingerprint()
    if mismatch := _mismatch(calibration, settings, line, served):
        raise InputError(
            f"{path} measured another judge: {mismatch}. Correct [judge], or calibrate this one with "
            "`harvest judge --calibrate`."
        )
    judge = calibration.open_judge(models.structured(settings.model, ROLE), models.folder)
    recall = calibration.judge.failure_recall
    if not recall.low > settings.failure_recall:
        raise InputError(
            f"The judge may pass too many failed runs to score a campaign. It caught {recall.value:.1%} of "
            f"{calibration.failures:,}, and the lower 95% bound, {recall.low:.1%}, is not above [judge] "
            f"failure_recall = {settings.failure_recall:g}. Calibrate on more failed runs, or choose a "
            "stronger model."
        )
    measured = calibration.model_dump(mode="json", include={"design", "prompts", "served", "effort", "fit"})
    accuracy = JudgeAccuracy(
        judge=digest(measured),
        model=settings.model,
        kind=settings.kind,
        failure_recall=recall.value,
        low=recall.low,
        threshold=settings.failure_recall,
        failures=calibration.failures,
        success_recall=calibration.judge.success_recall.value,
    )
    campaign = models.budget.campaign
    last = ledger.last(JudgeAccuracyRecord, campaign=campaign)
    if last is None or last.model_dump(include=set(JudgeAccuracy.model_fields)) != accuracy.model_dump():
        ledger.add(JudgeAccuracyRecord(**accuracy.model_dump(), campaign=campaign))
    return CampaignJudge(judge, accuracy)


def assign_judge(task: Task, settings: JudgeSettings) -> Task:
    """An infeasible task needs no judge: it is passed by giving up, which a program can see."""
    if task.feasible and not task.judged and any(task_matches(task, pattern) for pattern in settings.tasks):
        task = replace(task, judged=True, content=digest(task.content, ROLE))
    if task.judged and settings.model is None:
        raise InputError(
            f"The task {task.domain}/{task.id} is scored by a judge, and the campaign has none. "
            "Calibrate one with `harvest judge --calibrate`, and give its model under [judge]."
        )
    return task


def task_matches(task: Task, pattern: str) -> bool:
    return fnmatchcase(f"{task.domain}/{task.id}", pattern)


def _mismatch(
    calibration: Calibration, settings: JudgeSettings, line: MeteredClient, served: str
) -> str | None:
    design = calibration.design
    pairs = {
        "model": (design.model, settings.model),
        "kind": (design.kind, settings.kind),
        "mode": (design.mode, "scorer"),
        "served model": (calibration.served, served),
        "effort": (calibration.effort, line.settings.effort),
    }
    return next(
        (f"its {name} is {was!r}, not {now!r}" for name, (was, now) in pairs.items() if was != now), None
    )
