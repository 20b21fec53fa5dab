"""Runs an Engineer's experiments in an open campaign. Only search tasks get through here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gaft import analyse_task
from harvest.campaign.evidence import Evidence, without_score
from harvest.gates.smoke import check_smoke
from harvest.process.scratch import require_disk_space
from harvest.records import Task
from harvest.roles.experiments import ExperimentError, FileChanges
from harvest.roles.view import NOTEBOOK, Brief, TaskEvidence
from harvest.rollout.replay.offline import Replayed
from harvest.rollout.runner import RolloutRequest
from ledger.corrections import read_corrections
from ledger.history import Attempt
from ledger.records import Plan, Rollout
from ledger.replays import PROBE_DRAW, Replay, runs_for_means
from ledger.trials import TrialRuns

CONVERSATIONS = "cache/engineer"
"""In the state folder."""


@dataclass(frozen=True)
class CampaignExperiments:
    """The `Experiments` of a real campaign."""

    evidence: Evidence

    @property
    def folder(self) -> Path:
        return self.evidence.state / CONVERSATIONS

    def replay(self, brief: Brief, draft: Path) -> list[tuple[Rollout, Replayed]]:
        version, runner, tasks = self._freeze(brief, draft), self.evidence.baselines.runner, self._tasks
        wanted = [rollout for task in brief.view.tasks for rollout in task.rollouts]
        stored = {run.id: run for run in self.evidence.ledger.read(Rollout, id=wanted)}
        sources = [stored[rollout] for rollout in wanted if rollout in stored]
        requests = [
            RolloutRequest(version, tasks[r.task_id], "search", r.repeat, PROBE_DRAW, r) for r in sources
        ]
        runner.budget.require_open()
        (progress := runner.progress.fork()).begin("the Engineer's draft", len(requests), "replays")
        replayer = replace(runner.replayer, keeps=False)
        found = replayer.replay(runner.jobs_for(requests), runner.harness_folder, progress.advance)
        return list(zip(sources, found, strict=True))

    def probe(self, brief: Brief, draft: Path, runs: Sequence[tuple[str, int]]) -> list[Rollout | None]:
        ledger, baselines, tasks = self.evidence.ledger, self.evidence.baselines, self._tasks
        if unknown := [task for task, _ in runs if task not in tasks]:
            raise ExperimentError(f"{unknown[0]} is not a search task.")
        if broken := read_corrections(ledger).subjects("broken").intersection(task for task, _ in runs):
            raise ExperimentError(f"{min(broken)} has been marked as broken. Probe another task.")
        undecided = baselines.history().undecided
        draw = f"{PROBE_DRAW}{undecided.plan.attempt if undecided else ledger.count(Plan) + 1}"
        version = self._freeze(brief, draft)
        requests = [RolloutRequest(version, tasks[task], "search", repeat, draw) for task, repeat in runs]
        # Counted in the ledger, so that a conversation which had to begin again gets no further probes.
        played = {run.id for run in ledger.read(Rollout, campaign=baselines.campaign.id, draw=draw)}
        wanted, cap = {key.id for key in baselines.runner.rollout_keys(requests)}, baselines.settings.probes
        if wanted - played and len(played | wanted) > cap:
            raise ExperimentError(f"That would take this attempt over its {cap} probes.")
        return baselines.runner.run(requests, "the Engineer's probes")

    def trial_runs(self, attempt: Attempt) -> list[Rollout]:
        ledger, harness = self.evidence.ledger, attempt.patch.harness if attempt.patch else ""
        ids = [
            run for trial in ledger.read(TrialRuns, attempt=attempt.plan.attempt) for run in trial.rollouts
        ]
        unchanged = {each.rollout for each in ledger.read(Replay, harness=harness, outcome="unchanged")}
        sound = sorted(self._tasks.keys() - read_corrections(ledger).subjects("broken"))
        runs = ledger.read(Rollout, id=ids, harness=harness, task_id=sound)
        changed = [run for run in runs_for_means(runs) if run.id not in unchanged]
        return sorted(changed, key=lambda run: (run.task_id, run.draw, run.repeat))

    def read(self, brief: Brief, rollouts: Sequence[str]) -> list[TaskEvidence]:
        stored = self.evidence.ledger.read(Rollout, id=list(rollouts))
        runs = [run for run in stored if (self.evidence.state / run.path).is_dir()]
        runs.sort(key=lambda run: rollouts.index(run.id))
        found = []
        for task in self._tasks.values():
            if evidence := self.evidence.task_evidence(task, [run for run in runs if run.task_id == task.id]):
                if brief.scores_hidden:
                    unscored = analyse_task([without_score(run) for run in evidence.facts.runs])
                    evidence = replace(evidence, facts=unscored, labels={})
                found.append(evidence)
        return found

    def changes_of(self, attempt: Attempt) -> FileChanges:
        workspace, base = self.evidence.workspace, attempt.plan.base
        version = attempt.patch.harness if attempt.patch else base
        return {
            change.path: None if change.deleted else workspace.read(version, change.path)
            for change in workspace.changes(base, version)
            if change.plain
        }

    @property
    def _tasks(self) -> dict[str, Task]:
        return {task.id: task for task in self.evidence.baselines.tasks.search}

    def _freeze(self, brief: Brief, draft: Path) -> str:
        """Store a draft as a version. Refuse one that cannot start, as its runs would pass for faults."""
        workspace, config, base = self.evidence.workspace, self.evidence.config, brief.view.harness
        version = workspace.freeze(draft, "A draft", parent=base, leave_out=[draft / NOTEBOOK])
        if all(change.path in (config.harness.card, NOTEBOOK) for change in workspace.changes(base, version)):
            raise ExperimentError("The draft changes nothing that runs. Edit it first.")
        untested = config.model_copy(update={"harness": config.harness.model_copy(update={"tests": ()})})
        with workspace.copy_of(version) as folder:
            if not (smoke := check_smoke(folder, untested)).passed:
                require_disk_space()
                raise ExperimentError(smoke.reason)
        return version
