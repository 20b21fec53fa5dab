"""`train`: makes a new model from the runs of a campaign's search tasks."""

import shutil
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harvest.campaign.frozen_config import read_config_with_gate
from harvest.campaign.session import open_session
from harvest.campaign.status import open_ledger
from harvest.campaign.train.grpo import play_and_train
from harvest.campaign.train.work import TrainingSet, WorkFolder, read_search_runs
from harvest.config import Config, ModelSpec
from harvest.errors import InputError
from harvest.formatting import counted
from harvest.judge.calibration import Calibration, read_calibration
from harvest.models.weights import fingerprint_of
from harvest.progress import Progress, note
from harvest.training.base import BaseWeights, find_base, require_libraries
from harvest.training.card import Method, TrainingCard, TrainingPlan, copy_base_files, read_card, write_card
from harvest.training.examples import Example
from harvest.training.job import WEIGHTS, FitJob, run_job
from harvest.training.judging import (
    PROMPT_FILE,
    STUDENT_PROMPT,
    VERDICT_LINES,
    MeasuredJudge,
    agreed_verdicts,
    runs_to_judge,
)
from harvest.training.runs import SearchRuns, hold_out

MIN_EXAMPLES, MIN_TASKS, MIN_OF_EACH_VERDICT = 20, 4, 5
EPOCHS, GRPO_ROUNDS, REPEATS, HOLD_OUT = 3, 4, 4, 0.1
RANKER_RATE, LORA_RATE, GRPO_LORA_RATE = 3e-5, 2e-4, 5e-5
_USED_BY = {
    "epochs": ("sft", "grpo", "judge"),
    "learning_rate": ("sft", "grpo", "judge"),
    "hold_out": ("sft", "head", "judge"),
    "repeats": ("grpo",),
    "judge": ("grpo", "judge"),
}


@dataclass(frozen=True)
class TrainOptions:
    """The command's options. None leaves one to the method and the model."""

    method: Method = "sft"
    base: str | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    hold_out: float | None = None
    repeats: int | None = None
    limit: int | None = None
    judge: Sequence[Path] = ()
    """Calibration files."""


def train(folder: Path, out: Path, options: TrainOptions, progress: Progress) -> TrainingCard:
    """Train a model and write it to `out`, whole or not at all. The same options resume."""
    config, began = read_config_with_gate(folder), time.monotonic()
    judges = [read_calibration(folder / path) for path in options.judge]
    _check_options(options, config, judges)
    require_libraries()
    base = find_base(ModelSpec(options.base or config.backbone.model), folder)
    if base.is_ranker and options.method in ("head", "judge"):
        raise InputError(
            f"--method {options.method} needs a chat model, unlike {base.spec}. Give --base one."
        )
    plan, work = _plan(options, base, judges), WorkFolder(out)
    if card := _finished_card(out, plan):
        note(f"{out} already holds this training. For another, give --out a new folder.")
        shutil.rmtree(work.path, ignore_errors=True)
        return card
    base.require_room(work.path, copies_on_disk=2 if plan.method == "grpo" else 1)
    with work.open(plan):
        if plan.method == "grpo":
            with open_session(folder, progress, config=config) as session:
                measured = MeasuredJudge(judges[0], session.models) if judges else None
                card, weights = play_and_train(session, base, plan, work, measured)
        else:
            data = _training_set(folder, config, base, plan, work, judges, progress)
            card, weights = _train_on(data, base, plan, work)
        card = card.model_copy(update={"seconds": round(time.monotonic() - began, 1)})
        write_card(card, weights)
        weights.rename(out.resolve())
    return card


def _check_options(options: TrainOptions, config: Config, judges: Sequence[Calibration]) -> None:
    method = options.method
    for name, methods in _USED_BY.items():
        if getattr(options, name) not in (None, (), []) and method not in methods:
            raise InputError(f"--{name.replace('_', '-')} is not for --method {method}. Leave it out.")
    if method == "judge" and not (judges and options.base):
        raise InputError(
            "--method judge needs a teacher and a student. Give --judge the file that `harvest judge "
            "--calibrate` wrote, and --base the model to train."
        )
    if method == "grpo" and [judge.design.kind for judge in judges] not in ([], ["seeking"]):
        raise InputError("Only a seeking judge labels steps. Give --judge the calibration of one such judge.")
    if method == "grpo" and not config.backbone.temperature:
        raise InputError(
            "GRPO learns from differences between runs, and [backbone] temperature is 0. "
            "Raise it and start a campaign with `harvest run --new`, or use --method sft."
        )


def _plan(options: TrainOptions, base: BaseWeights, judges: Sequence[Calibration]) -> TrainingPlan:
    is_grpo = options.method == "grpo"
    rate = RANKER_RATE if base.is_ranker else GRPO_LORA_RATE if is_grpo else LORA_RATE
    return TrainingPlan(
        method=options.method,
        base=base.spec,
        base_fingerprint=fingerprint_of(base.folder),
        epochs=options.epochs or (GRPO_ROUNDS if is_grpo else EPOCHS),
        learning_rate=options.learning_rate or rate,
        hold_out=0 if is_grpo else HOLD_OUT if options.hold_out is None else options.hold_out,
        repeats=options.repeats or REPEATS,
        limit=options.limit,
        judges=tuple(judge.design.model for judge in judges),
    )


def _finished_card(out: Path, plan: TrainingPlan) -> TrainingCard | None:
    """Return the card in `out` if it is of this plan. Raises InputError if `out` holds anything else."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return None
    card = read_card(out)
    if card is None or card.model_dump(include=set(TrainingPlan.model_fields)) != plan.model_dump():
        raise InputError(f"{out} is not empty, and is left as it is. Give --out a new folder.")
    return card


def _training_set(
    folder: Path,
    config: Config,
    base: BaseWeights,
    plan: TrainingPlan,
    work: WorkFolder,
    judges: Sequence[Calibration],
    progress: Progress,
) -> TrainingSet:
    """Choose the examples, or return those that an interrupted training chose."""
    with open_ledger(folder) as reader:
        rollouts, runs = read_search_runs(reader, folder, config)
    if stored := work.read_set("examples", runs.tasks):
        return stored
    if plan.method == "judge":
        chosen = runs_to_judge(runs, rollouts, plan.limit)
        _require_enough([rollout.task_id for rollout, _ in chosen], runs)  # before the teachers are paid
        with open_session(folder, progress, config=config) as session:
            teachers = [MeasuredJudge(judge, session.models) for judge in judges]
            examples = agreed_verdicts(runs, chosen, teachers, work.path / "images", progress)
    else:
        examples = runs.successes(rollouts, plan.limit, ranking=base.is_ranker or plan.method == "head")
    examples, held_out = hold_out(examples, plan.hold_out)
    _require_enough([example.task_id for example in examples], runs)
    if plan.method == "judge":
        _require_both_verdicts(examples)
    data = TrainingSet(examples=tuple(examples), held_out=tuple(held_out), left_out=runs.left_out)
    return work.write_set("examples", data)


def _require_enough(task_of_each: Sequence[str], runs: SearchRuns) -> None:
    examples, tasks = len(task_of_each), len(set(task_of_each))
    if examples < MIN_EXAMPLES or tasks < MIN_TASKS:
        reasons = "; ".join(f"{count:,} {why}" for why, count in runs.left_out.items())
        raise InputError(
            f"There is too little to train on: {counted(examples, 'example')} of {counted(tasks, 'task')}, "
            f"and it takes {MIN_EXAMPLES} of {MIN_TASKS}.{f' Runs left out: {reasons}.' if reasons else ''} "
            "Run more search tasks, or relax --limit and --hold-out."
        )


def _require_both_verdicts(examples: Sequence[Example]) -> None:
    counts = Counter(example.reply for example in examples)
    successes, failures = (counts[line] for line in VERDICT_LINES.values())
    if min(successes, failures) < MIN_OF_EACH_VERDICT:
        raise InputError(
            f"The judges agreed on {successes} successes and {failures} failures, and it takes "
            f"{MIN_OF_EACH_VERDICT} of each. Run more search tasks. The verdicts so far are kept."
        )


def _train_on(
    data: TrainingSet, base: BaseWeights, plan: TrainingPlan, work: WorkFolder
) -> tuple[TrainingCard, Path]:
    """Run the one job of a method that plays no episode. Return the card, and the folder of the weights."""
    card = data.card(plan)
    note(f"Training {base.spec} on {card.data_text}.")
    job = FitJob(
        objective="head" if plan.method == "head" else "sft",
        base=base.folder,
        name=base.spec.name,
        is_ranker=base.is_ranker,
        examples=data.examples,
        held_out=data.held_out,
        epochs=plan.epochs,
        learning_rate=plan.learning_rate,
    )
    result, weights = run_job(job, work.path / "job"), work.path / "job" / WEIGHTS
    copy_base_files(
        base.folder, weights, None if plan.method == "head" else base.device.precision, {*card.tasks}
    )
    if plan.method == "judge":
        (weights / PROMPT_FILE).write_text(f"{STUDENT_PROMPT}\n")
    return card.model_copy(update=dict(result)), weights
