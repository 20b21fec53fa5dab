"""What judges give to training: verdicts for a local judge to learn, and step labels as a reward."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from gaft import Run
from harvest.errors import InputError
from harvest.judge import Judge
from harvest.judge.calibration import Calibration
from harvest.judge.measuring import judge_runs
from harvest.judge.verdict import JudgeDesign, Verdict
from harvest.models.chat import Conversation, Image, ResponseModel
from harvest.models.registry import ModelRegistry
from harvest.progress import Progress
from harvest.records import digest, to_valid_utf8
from harvest.rollout.ordering import domains_in_turn
from harvest.training.examples import Example, ImageFile, Turn
from harvest.training.runs import SearchRuns
from harvest_core.files import write_atomically
from ledger.records import Rollout

PROMPT_FILE = "judge-prompt.txt"
STUDENT_PROMPT = "Did the agent do all that it was asked? Reply `Judge: SUCCESS` or `Judge: FAIL`."
"""Short, as a trained judge pays for it on every run and has learned the rest."""
VERDICT_LINES = {"success": "Judge: SUCCESS", "failure": "Judge: FAIL"}
HARMFUL_LABELS = ("meaningless", "false_claim", "wrong_action")
STEP_WEIGHT = 0.2
"""Of the share of harmless steps in a reward. It is small, so that a success always beats a failure."""


@dataclass(frozen=True)
class MeasuredJudge:
    """A calibrated judge, whose calls go through the campaign's budget and are stored in its ledger."""

    calibration: Calibration
    models: ModelRegistry

    def verdicts(self, runs: Sequence[Run], progress: Progress) -> list[Verdict]:
        model = self.models.structured(spec := self.calibration.design.model, "judge")
        if (served := model.client.fingerprint()) != self.calibration.served:
            raise InputError(
                f"{spec} was calibrated as {self.calibration.served!r}, and is now {served!r}. "
                "Calibrate it again with `harvest judge --calibrate`."
            )
        judge = self.calibration.open_judge(model, self.models.folder, threads := model.client.concurrency)
        return [each.verdict for each in judge_runs(judge, model, runs, threads, progress)]


def step_rewards(judge: MeasuredJudge, runs: Sequence[Run], progress: Progress) -> list[float | None]:
    """Return what each run earns for its share of harmless steps, or None if the judge labelled none."""
    return [
        STEP_WEIGHT * fmean(each.label not in HARMFUL_LABELS for each in verdict.labels)
        if verdict.labels
        else None
        for verdict in judge.verdicts(runs, progress)
    ]


def runs_to_judge(
    runs: SearchRuns, rollouts: Sequence[Rollout], limit: int | None
) -> list[tuple[Rollout, Run]]:
    """Return the distinct runs, successes and failures alike. Each task gives one of each before a second."""
    distinct: dict[str, tuple[Rollout, Run]] = {}
    for rollout, run in runs.read(rollouts, judged=True):
        key = digest(run.task_id, rollout.score, [step.code for step in run.steps])
        if distinct.setdefault(key, (rollout, run))[0] is not rollout:
            runs.left_out["the same as another run"] += 1
    shuffled = [distinct[key] for key in sorted(distinct)]
    return domains_in_turn(shuffled, lambda each: f"{each[0].task_id} {each[0].score == 1}")[:limit]


def agreed_verdicts(
    runs: SearchRuns,
    chosen: Sequence[tuple[Rollout, Run]],
    teachers: Sequence[MeasuredJudge],
    images: Path,
    progress: Progress,
) -> list[Example]:
    """Return an example for each run on which all teachers agree, with one another and with any verifier.

    Its question is the single-call judge's, whose pictures are written to the folder `images`.
    """
    design = JudgeDesign(
        kind="single", model="", mode=teachers[0].calibration.design.mode, prompt=STUDENT_PROMPT
    )
    student, examples = Judge(design, question := _QuestionKeeper(), teachers[0].models.folder), []
    given = [teacher.verdicts([run for _, run in chosen], progress) for teacher in teachers]
    for (rollout, run), *verdicts in zip(chosen, *given, strict=True):
        found = {verdict.verdict for verdict in verdicts}
        if len(found) > 1 or "abstain" in found:
            runs.left_out["on which the judges differ or one abstained"] += 1
        elif rollout.judge is None and ("success" in found) != (rollout.score == 1):
            runs.left_out["on which the judges and the verifier differ"] += 1
        else:
            student.judge(run)
            parts = tuple(_stored(part, images) for part in question.asked.pop().turns[0].parts)
            examples.append(
                Example(
                    task_id=rollout.task_id,
                    rollout=rollout.id,
                    system=STUDENT_PROMPT,
                    turns=(Turn(speaker="user", parts=parts),),
                    reply=VERDICT_LINES[found.pop()],
                )
            )
    return examples


class _QuestionKeeper:
    """Stands in for a judge's model, to learn what it would be asked."""

    def __init__(self) -> None:
        self.asked: list[Conversation] = []

    def ask(self, conversation: Conversation, shape: type[ResponseModel]) -> ResponseModel:
        self.asked.append(conversation)
        return shape.model_validate({"text": VERDICT_LINES["failure"]})


def _stored(part: str | Image, folder: Path) -> str | ImageFile:
    if isinstance(part, str):
        return to_valid_utf8(part)
    write_atomically(
        path := folder.absolute() / f"{hashlib.sha256(part.data).hexdigest()[:32]}.png", part.data
    )
    return ImageFile(path=path)
