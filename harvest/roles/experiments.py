"""What an Engineer may try before a trial, and see after one. All of it is on search tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from harvest.roles.prompting import RolePrompts, mask_volatile_text
from harvest.roles.view import Brief, TaskEvidence
from harvest.rollout.replay.offline import Replayed
from ledger.history import Attempt
from ledger.records import Rollout

MAX_TRIALS_SHOWN = 3

FileChanges = dict[str, bytes | None]
"""The new content of each changed file of a harness. None deletes it."""


class ExperimentError(Exception):
    """An experiment cannot be run. The Engineer is told why, and goes on."""


class Experiments(Protocol):
    """Runs an Engineer's drafts, and reads the runs of its earlier patches."""

    @property
    def folder(self) -> Path:
        """Where the Engineer may keep its unfinished work, for a resume."""

    def replay(self, brief: Brief, draft: Path) -> list[tuple[Rollout, Replayed]]:
        """Replay the brief's runs with the draft, which needs no environment and no model."""

    def probe(self, brief: Brief, draft: Path, runs: Sequence[tuple[str, int]]) -> list[Rollout | None]:
        """Play the draft live for each task and repeat. These runs are stored, and no gate uses them."""

    def trial_runs(self, attempt: Attempt) -> list[Rollout]:
        """Return the search runs in which an attempt's patch made a difference."""

    def read(self, brief: Brief, rollouts: Sequence[str]) -> list[TaskEvidence]:
        """Return the facts of these search runs, by task. Runs whose files are gone are left out."""

    def changes_of(self, attempt: Attempt) -> FileChanges:
        """Return what an attempt's patch changed."""


@runtime_checkable
class UsesExperiments(Protocol):
    """An Engineer that is given the campaign's `Experiments` when the search opens."""

    def use_experiments(self, experiments: Experiments) -> None: ...


@dataclass(frozen=True)
class PastTrial:
    """An attempt that was run and not promoted, with its patch's search runs, the predicted tasks' first."""

    attempt: Attempt
    runs: Sequence[Rollout]
    may_be_registered_again: bool

    @property
    def tracebacks(self) -> dict[str, str]:
        """Each distinct error of those runs, with a task on which it arose."""
        return {mask_volatile_text(run.error): run.task_id for run in self.runs if run.error}


def past_trials(brief: Brief, experiments: Experiments | None) -> list[PastTrial]:
    """Return the last few trials from which the Engineer may learn."""
    if experiments is None:
        return []
    trials = []
    for attempt in [a for a in brief.not_to_repeat if a.was_run and a.patch][-MAX_TRIALS_SHOWN:]:
        predicted = {task for prediction in attempt.plan.predictions for task in prediction.tasks}
        runs = sorted(experiments.trial_runs(attempt), key=lambda r: (r.task_id not in predicted, r.task_id))
        here = [a for a in brief.attempts if a.plan.campaign == brief.campaign]
        again = attempt.plan.base == brief.view.harness and attempt.has_second_trial_left(here)
        trials.append(PastTrial(attempt, runs, again))
    return trials


def describe_trials(trials: Sequence[PastTrial], brief: Brief, prompts: RolePrompts) -> str:
    """Say what each patch did on each search task, with its gain and its tracebacks."""
    return prompts.render("engineer_trials", trials=trials, scores_hidden=brief.scores_hidden)
