"""Builds what roles may see. Only search rollouts get through here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from gaft import RunFacts, analyse_all, analyse_task, read_run
from harvest.campaign.baseline import Baselines
from harvest.campaign.session import Session
from harvest.envs import ActionDescriber, open_environment
from harvest.errors import OutageError
from harvest.records import Task
from harvest.roles.view import Comparison, SearchView, TaskCard, TaskEvidence
from harvest.rollout.cleanup import was_cleaned
from harvest.rollout.judging import with_judge_score
from ledger.judgings import VerdictRecord
from ledger.records import Rollout

FACTS = "cache/facts"
"""What the frames showed, so that a resume decodes none again."""
Runs = list[list[Rollout | None]]


def run_baseline(session: Session, harness: str) -> tuple[Runs, Runs]:
    """The harness's runs of each search task, and of each validation task."""
    return (
        Baselines(session).evidence(harness, session.search, "search", "search baseline"),
        Baselines(session).evidence(harness, session.validation, "validation", "validation baseline"),
    )


def search_view(session: Session, harness: str) -> SearchView:
    search, validation = run_baseline(session, harness)
    _note_cleaned(session, search, "they are diagnosed from their logs alone")
    tasks = []
    for task, rollouts in zip(session.search, search, strict=True):
        if runs := _facts(session, task, rollouts):
            judgings = session.ledger.read(VerdictRecord, rollout=list(runs)) if task.judged else []
            facts, labels = analyse_task(list(runs.values())), {j.rollout: j.labels for j in judgings}
            tasks.append(TaskEvidence(_card(task, runs), tuple(runs), facts, labels))
    card = session.workspace.read(harness, session.config.harness.card).decode("utf-8-sig", "replace")
    settings = session.config.environment
    environment = open_environment(settings)
    actions = environment.describe_actions() if isinstance(environment, ActionDescriber) else ""
    scores = mean_score(search), mean_score(validation)
    return SearchView(harness, card, tuple(tasks), *scores, settings.kind, actions)


def comparisons(session: Session, base: str, candidate: str, task_ids: set[str]) -> dict[str, Comparison]:
    tasks = [task for task in session.search if task.id in task_ids]
    before, after = (
        Baselines(session).runs(harness, tasks, "search", "predicted tasks") for harness in (base, candidate)
    )
    # A run without frames shows fewer signals, which would pass for a cure.
    _note_cleaned(session, before + after, "no prediction is checked on them")
    compared = {}
    for task, old, new in zip(tasks, before, after, strict=True):
        old_runs, new_runs = (
            _blind(_facts(session, task, [r for r in runs if r and not was_cleaned(session.state / r.path)]))
            for runs in (old, new)
        )
        compared[task.id] = Comparison(_card(task, old_runs | new_runs), old_runs, new_runs)
    return compared


def mean_score(runs: Sequence[Sequence[Rollout | None]]) -> float:
    """The mean of the tasks' means. A fault has no score, so it is left out."""
    means = [fmean(rollout.score for rollout in task if rollout) for task in runs if any(task)]
    if not means:
        raise OutageError("No task of a split could be run. See records.faults, fix the cause and run again.")
    return fmean(means)


def _facts(session: Session, task: Task, rollouts: Sequence[Rollout | None]) -> dict[str, RunFacts]:
    steps = session.config.environment.max_steps
    read = partial(read_run, max_steps=steps, feasible=task.feasible)
    runs = {r.id: with_judge_score(read(session.state / r.path), r) for r in rollouts if r is not None}
    return dict(zip(runs, analyse_all(runs.values(), cache=session.state / FACTS), strict=True))


def _note_cleaned(session: Session, runs: Runs, consequence: str) -> None:
    if count := sum(was_cleaned(session.state / run.path) for task in runs for run in task if run):
        session.progress.note(f"  `harvest clean` removed the frames of {count:,} runs, so {consequence}.")


def _blind(runs: dict[str, RunFacts]) -> dict[str, RunFacts]:
    return {name: replace(facts, run=replace(facts.run, score=None)) for name, facts in runs.items()}


def _card(task: Task, runs: dict[str, RunFacts]) -> TaskCard:
    instruction = next((facts.run.instruction for facts in runs.values() if facts.run.instruction), "")
    return TaskCard(task.id, task.domain, instruction, task.feasible)
