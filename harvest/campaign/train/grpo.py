"""GRPO's rounds: the weights so far play groups of episodes through the real harness, and learn from them."""

import contextlib
import math
import os
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from harvest.campaign.session import Session
from harvest.campaign.train.work import TrainingSet, WorkFolder, read_search_runs
from harvest.config import ModelSettings, ModelSpec
from harvest.errors import InputError, OutageError
from harvest.formatting import counted
from harvest.models.local import LocalModel
from harvest.models.registry import ModelRegistry
from harvest.progress import note
from harvest.records import Task
from harvest.rollout.ordering import domains_in_turn
from harvest.rollout.runner import RolloutRequest
from harvest.training.base import BaseWeights
from harvest.training.card import GRPO_DRAW, TrainingCard, TrainingPlan, copy_base_files
from harvest.training.job import WEIGHTS, FitJob, run_job
from harvest.training.judging import MeasuredJudge, step_rewards
from harvest.training.runs import SearchRuns
from ledger.records import Rollout


def play_and_train(
    session: Session, base: BaseWeights, plan: TrainingPlan, work: WorkFolder, judge: MeasuredJudge | None
) -> tuple[TrainingCard, Path]:
    """Run the rounds that are not done yet. Return the card, and the folder of the last weights."""
    _, runs = read_search_runs(session.ledger, session.folder, session.config)
    tasks = domains_in_turn((t for t in session.tasks.search if t.id in runs.tasks), lambda task: task.domain)
    if not tasks:
        raise InputError("Another split of this ledger may hold out each search task. Use a new campaign.")
    size = min(len(tasks), max(1, plan.limit // plan.repeats)) if plan.limit else len(tasks)
    note(f"{counted(plan.epochs, 'round')} of GRPO, each {plan.repeats} runs of {counted(size, 'task')}.")
    rounds: list[TrainingSet] = []
    previous: Path | None = None
    for number in range(1, plan.epochs + 1):
        name = f"round-{number}"
        if (data := work.read_set(name, runs.tasks)) is None:
            chosen = [tasks[((number - 1) * size + n) % len(tasks)] for n in range(size)]
            rollouts = _play(session, base, previous, chosen, plan.repeats, number)
            data = _with_advantages(session, rollouts, replace(runs, left_out=Counter()), base, judge)
            work.write_set(name, data)
        rounds.append(data)
        note(f"Round {number}: {fmean(data.scores):.1%}, with {counted(len(data.examples), 'example')}.")
        if data.examples:
            previous = _update(session, base, plan, rounds, previous, work.path / name)
        elif previous is None and number >= math.ceil(len(tasks) / size):
            break
    if previous is None:
        for path in work.path.glob("round-*.json"):  # so that the folder goes; the ledger keeps the rollouts
            path.unlink()
        raise InputError(
            "GRPO has nothing to learn from: on each task all runs scored the same, or no call to the "
            "backbone was recorded. Train by --method sft first, or give more --repeats."
        )
    whole = TrainingSet(
        examples=tuple(example for data in rounds for example in data.examples),
        left_out=sum((Counter(data.left_out) for data in rounds), Counter()),
    )
    played = {
        "scores": tuple(fmean(r.scores) for r in rounds),
        "episodes": sum(len(r.scores) for r in rounds),
    }
    return whole.card(plan).model_copy(update=played), previous / WEIGHTS


def _play(
    session: Session,
    base: BaseWeights,
    trained: Path | None,
    tasks: Sequence[Task],
    repeats: int,
    number: int,
) -> list[Rollout]:
    """Play the best harness on the weights of the job in `trained`, or else on the base."""
    config, spec = session.config, base.spec
    if trained:
        spec = ModelSpec(f"{spec.provider}:{os.path.relpath(trained / WEIGHTS, session.folder.resolve())}")
    settings = config.models | {spec: config.models.get(base.spec, ModelSettings())}
    backbone = config.backbone.model_copy(update={"model": spec})
    config = config.model_copy(update={"backbone": backbone, "models": settings})
    # A registry of its own, which lets go of these weights before the next are loaded.
    models = ModelRegistry(session.models.budget, session.ledger, session.folder, settings, config.prices)
    harness = session.history().incumbent
    requests = [
        RolloutRequest(harness, t, "search", n, f"{GRPO_DRAW}{number}") for t in tasks for n in range(repeats)
    ]
    with contextlib.closing(models), replace(session, models=models).open_runner(config) as runner:
        rollouts = [run for run in runner.run(requests, f"round {number}") if run]
    if isinstance(model := models.client(spec).model, LocalModel):
        model.unload()
    if not rollouts:
        raise OutageError("No task could be run. See records.faults, fix the cause and run again.")
    return rollouts


def _with_advantages(
    session: Session,
    rollouts: list[Rollout],
    runs: SearchRuns,
    base: BaseWeights,
    judge: MeasuredJudge | None,
) -> TrainingSet:
    """Reward each run with its score, and with a judge's labels on its steps."""
    rewards = {rollout.id: rollout.score for rollout in rollouts}
    if judge:
        whole = replace(runs, left_out=Counter()).read(rollouts, judged=True)
        earned = step_rewards(judge, [run for _, run in whole], session.progress.fork())
        unlabelled = {each.task_id for (each, _), more in zip(whole, earned, strict=True) if more is None}
        for (rollout, _), more in zip(whole, earned, strict=True):
            if rollout.task_id not in unlabelled:  # or an abstention would count as harmful steps
                rewards[rollout.id] += more or 0
    examples = runs.advantages(rollouts, rewards, ranking=base.is_ranker)
    scores = tuple(rollout.score for rollout in rollouts)
    return TrainingSet(examples=tuple(examples), left_out=runs.left_out, scores=scores)


def _update(
    session: Session,
    base: BaseWeights,
    plan: TrainingPlan,
    rounds: Sequence[TrainingSet],
    previous: Path | None,
    folder: Path,
) -> Path:
    """Train on the last round's examples in `folder`, unless that is done, and drop the weights before."""
    if not (done := folder / "done").exists():
        job = FitJob(
            objective="grpo",
            base=base.folder,
            name=base.spec.name,
            is_ranker=base.is_ranker,
            previous=previous,
            examples=rounds[-1].examples,
            learning_rate=plan.learning_rate,
            temperature=session.config.backbone.temperature,
        )
        base.device.free_memory()
        run_job(job, folder)
        base.device.free_memory()
        tasks = {example.task_id for data in rounds for example in data.examples}
        copy_base_files(base.folder, folder / WEIGHTS, base.device.precision, tasks)
        done.touch()
    if previous:
        shutil.rmtree(previous / WEIGHTS, ignore_errors=True)
    return folder
