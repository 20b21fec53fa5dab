"""Loads the judge that scores a campaign's episodes, and decides which tasks it scores."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from harvest.config import JudgeSettings
from harvest.errors import InputError
from harvest.judge import Judge, read_calibration
from harvest.models.registry import ModelRegistry
from harvest.records import Task, digest
from ledger.judgings import JudgeAccuracy, JudgeAccuracyRecord
from ledger.writer import Ledger

ROLE = "judge"


@dataclass(frozen=True)
class CampaignJudge:
    """A judge, with the accuracy that its calibration measured."""

    judge: Judge
    accuracy: JudgeAccuracy


def load_judge(settings: JudgeSettings, models: ModelRegistry, ledger: Ledger) -> CampaignJudge | None:
    """Return the configured judge, if any. Raises InputError unless its calibration shows it good enough."""
    if settings.model is None:
        return None
    path, client = models.folder / settings.calibration, models.client(settings.model)
    calibration = read_calibration(path)
    for name, calibrated, configured in (
        ("model", calibration.design.model, settings.model),
        ("kind", calibration.design.kind, settings.kind),
        ("mode", calibration.design.mode, "scorer"),
        ("served model", calibration.served, client.model.fingerprint()),
        ("effort", calibration.effort, client.settings.effort),
    ):
        if calibrated != configured:
            raise InputError(
                f"{path} measured another judge: its {name} is {calibrated!r}, not {configured!r}. "
                "Correct [judge], or calibrate this one with `harvest judge --calibrate`."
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
    """Mark a task as judged if [judge] tasks names it. An infeasible one is passed by giving up instead."""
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
