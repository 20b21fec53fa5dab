"""Turns stored rollouts into the evidence that roles see. Only search rollouts get through here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gaft import RunFacts, analyse_all, analyse_task, read_run
from gaft.run import TaskSetup
from harvest.campaign.baseline import Baselines
from harvest.config import Config
from harvest.envs import ActionDescriber, TaskDescriber, open_environment
from harvest.progress import note
from harvest.records import Task
from harvest.roles.view import Comparison, SearchView, TaskCard, TaskEvidence
from harvest.rollout.cleanup import was_cleaned
from harvest.rollout.judging import with_judge_score
from harvest.rollout.store import FACTS
from harvest.scoring import Runs, mean_score
from harvest.workspace import Workspace
from harvest_core.files import decode
from ledger.judgings import VerdictRecord
from ledger.reader import LedgerReader
from ledger.records import Rollout


@dataclass(frozen=True)
class Evidence:
    """Builds the roles' evidence from a harness's baseline rollouts, running those that are missing."""

    baselines: Baselines
    ledger: LedgerReader
    workspace: Workspace
    config: Config
    state: Path

    def search_view(self, harness: str) -> SearchView:
        """Return the facts of the harness's search runs, with its mean scores on both splits."""
        search, validation = self.baselines.run_both_splits(harness)
        self._warn_if_cleaned(search, "they are diagnosed from their logs alone")
        environment, tasks = open_environment(self.config.environment), []
        for task, rollouts in zip(self.baselines.tasks.search, search, strict=True):
            if found := self.task_evidence(task, rollouts):
                setup = (
                    environment.describe_task(task) if isinstance(environment, TaskDescriber) else TaskSetup()
                )
                described = replace(found.card, setup=setup.steps, applications=setup.applications)
                tasks.append(replace(found, card=described))
        card = decode(self.workspace.read(harness, self.config.harness.card), "replace")
        actions = environment.describe_actions() if isinstance(environment, ActionDescriber) else ""
        scores = mean_score(search), mean_score(validation)
        return SearchView(harness, card, tuple(tasks), *scores, self.config.environment.kind, actions)

    def task_evidence(self, task: Task, rollouts: Sequence[Rollout | None]) -> TaskEvidence | None:
        """Return the facts of some runs of a search task. None if there is no run."""
        if not (runs := self._analyse_rollouts(task, rollouts)):
            return None
        verdicts = self.ledger.read(VerdictRecord, rollout=list(runs)) if task.judged else []
        facts, labels = analyse_task(list(runs.values())), {v.rollout: v.labels for v in verdicts}
        return TaskEvidence(_task_card(task, runs), tuple(runs), facts, labels)

    def with_run(self, seen: TaskEvidence, rollout: Rollout) -> TaskEvidence:
        """Return a search task's evidence with one more run, which is no part of the baseline."""
        runs = seen.runs | self._analyse_rollouts(self.baselines.runner.tasks[seen.card.id], [rollout])
        return replace(seen, rollouts=tuple(runs), facts=analyse_task(list(runs.values())))

    def before_and_after(self, tasks: Sequence[Task], before: Runs, after: Runs) -> dict[str, Comparison]:
        """Return, for each of these search tasks, the runs of both harnesses with their scores removed."""
        # A run without frames shows fewer signals, which would look like an improvement.
        self._warn_if_cleaned([*before, *after], "no prediction is checked on them")

        def unscored(task: Task, rollouts: Sequence[Rollout | None]) -> dict[str, RunFacts]:
            whole = [run for run in rollouts if run and not was_cleaned(self.state / run.path)]
            return {name: without_score(run) for name, run in self._analyse_rollouts(task, whole).items()}

        compared = {}
        for task, old, new in zip(tasks, before, after, strict=True):
            old_runs, new_runs = unscored(task, old), unscored(task, new)
            solved = frozenset(run.id for run in (*old, *new) if run and run.score == 1)
            compared[task.id] = Comparison(_task_card(task, old_runs | new_runs), old_runs, new_runs, solved)
        return compared

    def _analyse_rollouts(self, task: Task, rollouts: Sequence[Rollout | None]) -> dict[str, RunFacts]:
        read = partial(read_run, max_steps=self.config.environment.max_steps, feasible=task.feasible)
        runs = {r.id: with_judge_score(read(self.state / r.path), r) for r in rollouts if r is not None}
        return dict(zip(runs, analyse_all(runs.values(), cache=self.state / FACTS), strict=True))

    def _warn_if_cleaned(self, runs: Runs, consequence: str) -> None:
        if count := sum(was_cleaned(self.state / run.path) for task in runs for run in task if run):
            note(f"  `harvest clean` removed the frames of {count:,} runs, so {consequence}.")


def without_score(facts: RunFacts) -> RunFacts:
    return replace(facts, run=replace(facts.run, score=None))


def _task_card(task: Task, runs: dict[str, RunFacts]) -> TaskCard:
    instruction = next((facts.run.instruction for facts in runs.values() if facts.run.instruction), "")
    return TaskCard(task.id, task.domain, instruction, task.feasible)
