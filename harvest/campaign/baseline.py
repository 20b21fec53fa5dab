"""Chooses and runs a harness's baseline: the rollouts that score it and that the roles diagnose."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from harvest.campaign.tasks import OpenTasks
from harvest.config import SearchSettings
from harvest.gates.policy import MAX_PAST_INCUMBENTS, needs_no_more_runs, validation_repeats
from harvest.records import Task
from harvest.rollout.runner import RolloutRequest, Runner
from harvest.scoring import Runs
from ledger.history import Attempt, History, read_history
from ledger.reader import LedgerReader
from ledger.records import CampaignRecord, Epoch, PaidRollout, Rollout, SplitName
from ledger.replays import runs_for_means, spare_runs
from ledger.trials import TrialRuns

MAX_SHARE_RESTARTED = 0.1
"""Of a split's tasks in a trial. Above it, the trial's replayed runs are left out of the baseline."""


@dataclass(frozen=True)
class StoredBaselines:
    """Says which rollouts are a harness's baseline: first those of the trial that promoted or kept it.

    The reuse is safe, as each later trial confirms its candidate on fresh rollouts of its own.
    """

    epoch: Epoch
    ledger: LedgerReader
    campaign: CampaignRecord
    settings: SearchSettings
    gated: bool
    """Whether the search strategy puts its candidates through the gates."""

    def history(self) -> History:
        return read_history(self.ledger, self.campaign)

    def stored(self, harness: str, tasks: Sequence[Task], split: SplitName) -> list[Rollout]:
        """Return those of the baseline's rollouts that have been made."""
        found = {(run.task_id, run.draw, run.repeat): run for run in self._stored_rollouts(harness)}
        slots = [(each.task.id, each.draw, each.repeat) for each in self._requests(harness, tasks, split)]
        return [found[slot] for slot in slots if slot in found]

    def spare_validation_runs(self, harness: str, tasks: Sequence[Task]) -> dict[str, Rollout]:
        """Return, for those of the tasks that have one, a run of the harness that its baseline lacks."""
        stored = [run for run in self._stored_rollouts(harness) if run.split == "validation"]
        return spare_runs(stored, self.stored(harness, tasks, "validation"))

    def _requests(
        self, harness: str, tasks: Sequence[Task], split: SplitName, no_new_runs: Collection[str] = ()
    ) -> list[RolloutRequest]:
        """List a baseline's rollouts: first those of the harness's trial. Scores play no part."""
        from_trial = defaultdict[str, dict[tuple[str, int], str | None]](dict)
        for rollout in self._reusable_rollouts(harness, split):
            from_trial[rollout.task_id][rollout.draw, rollout.repeat] = rollout.source
        wanted = [source for runs in from_trial.values() for source in runs.values() if source]
        sources = {run.id: run for run in self.ledger.read(PaidRollout, id=wanted)}
        repeats = self.settings.repeats
        if split == "validation":
            repeats = validation_repeats(self.settings) if self.gated else 1
        usual, requests = [("search", repeat) for repeat in range(repeats)], []
        for task in tasks:
            first = sorted(from_trial[task.id], key=lambda run: (run[0] != "search", run))
            chosen = list(dict.fromkeys(first + ([] if task.id in no_new_runs else usual)))[:repeats]
            for draw, repeat in chosen:
                source = sources.get(from_trial[task.id].get((draw, repeat)) or "")
                requests.append(RolloutRequest(harness, task, split, repeat, draw, source))
        return requests

    def _reusable_rollouts(self, harness: str, split: SplitName) -> list[Rollout]:
        """Return the rollouts of the harness's trial that score it fairly."""
        made_by = [a for a in self.history().attempts if a.patch and a.patch.harness == harness]
        runs = runs_for_means(self._trial_rollouts(harness, [a for a in made_by if a.promoted or a.kept]))
        restarted = {run.task_id for run in runs if run.split == split and not run.source}
        replayed = {run.task_id for run in runs if run.split == split and run.source}
        # Replay leaves mostly passes, and a restart wins back some failures. Together they flatter.
        if len(restarted) > MAX_SHARE_RESTARTED * len(restarted | replayed):
            return [run for run in runs if not run.source]
        return runs

    def _always_passed(self, harness: str) -> set[str]:
        """Return the tasks that a promoted harness passed every time in its trial, as its parent did."""
        if not (promotions := self._promotions_of(harness)):
            return set()
        parent, before, after = promotions[-1].plan.base, defaultdict(list), defaultdict(list)
        usual = [rollout for rollout in self._stored_rollouts(parent) if rollout.draw == "search"]
        for rollout in (*usual, *self._trial_rollouts(parent, [*self._promotions_of(parent), *promotions])):
            before[rollout.task_id].append(rollout.score)
        for rollout in self._trial_rollouts(harness, promotions):
            after[rollout.task_id].append(rollout.score)
        return {task for task in after if needs_no_more_runs(before[task], after[task], self.settings)}

    def _promotions_of(self, harness: str) -> list[Attempt]:
        return [a for a in self.history().promotions if a.patch and a.patch.harness == harness]

    def _trial_rollouts(self, harness: str, attempts: Sequence[Attempt]) -> list[Rollout]:
        trials = self.ledger.read(TrialRuns, attempt=[attempt.plan.attempt for attempt in attempts])
        ids = {rollout for trial in trials for rollout in trial.rollouts}
        return [rollout for rollout in self._stored_rollouts(harness) if rollout.id in ids] if ids else []

    def _stored_rollouts(self, harness: str) -> list[Rollout]:
        return self.ledger.read(Rollout, harness=harness, setting=self.epoch.setting, epoch=self.epoch.number)


@dataclass(frozen=True)
class Baselines(StoredBaselines):
    """Gives the baseline rollouts of a harness, and runs those that are missing."""

    runner: Runner
    tasks: OpenTasks

    def run_both_splits(self, harness: str) -> tuple[Runs, Runs]:
        """Return the baseline rollouts of each search task, and of each validation task."""
        return (
            self.run(harness, self.tasks.search, "search", "search baseline"),
            self.run(harness, self.tasks.validation, "validation", "validation baseline"),
        )

    def run(
        self, harness: str, tasks: Sequence[Task], split: SplitName, label: str, *, in_full: bool = False
    ) -> Runs:
        """Return each task's baseline rollouts. One that always passed gets no new ones, unless `in_full`."""
        requests = self._requests(harness, tasks, split, () if in_full else self._always_passed(harness))
        by_task = defaultdict(list)
        for request, rollout in zip(requests, self.runner.run(requests, label), strict=True):
            by_task[request.task.id].append(rollout)
        return list(by_task.values())

    def past_scores(self) -> dict[str, list[list[float]]]:
        """Return, for each task, the scores that this campaign has seen of its last few incumbents."""
        history = self.history()
        incumbents = [self.campaign.seed, *(a.patch.harness for a in history.promotions if a.patch)]
        incumbents = [*(harness for harness in incumbents if harness != history.incumbent), history.incumbent]
        past: dict[str, list[list[float]]] = defaultdict(list)
        for harness in incumbents[-MAX_PAST_INCUMBENTS:]:
            baseline = self._requests(harness, self.tasks.search, "search", self._always_passed(harness))
            baseline += self._requests(harness, self.tasks.validation, "validation")
            seen = {(request.task.id, request.draw, request.repeat) for request in baseline}
            seen |= {(r.task_id, r.draw, r.repeat) for r in self._trial_rollouts(harness, history.attempts)}
            scores = defaultdict(list)
            for rollout in sorted(self._stored_rollouts(harness), key=lambda rollout: rollout.id):
                if (rollout.task_id, rollout.draw, rollout.repeat) in seen:
                    scores[rollout.task_id].append(rollout.score)
            for task in self.tasks.all:
                past[task.id].append(scores[task.id])
        return past
