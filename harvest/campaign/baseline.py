"""The runs that stand for a harness once it leads. Those that its own trial paid for are used first."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from harvest.campaign.session import Session
from harvest.gates.policy import MAX_PAST_INCUMBENTS, is_settled, validation_repeats
from harvest.records import Task
from harvest.rollout.runner import RolloutRequest
from ledger.history import Attempt
from ledger.records import Rollout, SplitName
from ledger.trials import TrialRuns


class Baselines:
    """Reuse is safe, as no later test draws on these runs: each confirms on runs of its own."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def runs(
        self, harness: str, tasks: Sequence[Task], split: SplitName, label: str
    ) -> list[list[Rollout | None]]:
        """K runs of each search or validation task."""
        return self._run(self._standing(harness, tasks, split), label)

    def evidence(
        self, harness: str, tasks: Sequence[Task], split: SplitName, label: str
    ) -> list[list[Rollout | None]]:
        """The runs that a round diagnoses and scores."""
        return self._run(self._standing(harness, tasks, split, self._settled(harness)), label)

    def past_scores(self) -> dict[str, list[list[float]]]:
        """For each task, the scores that this campaign has seen of the last few harnesses to lead it."""
        history = self._session.history()
        leaders = [self._session.campaign.seed, *(a.patch.harness for a in history.promotions if a.patch)]
        leaders = [*(harness for harness in leaders if harness != history.incumbent), history.incumbent]
        past: dict[str, list[list[float]]] = defaultdict(list)
        for harness in leaders[-MAX_PAST_INCUMBENTS:]:
            standing = self._standing(harness, self._session.search, "search", self._settled(harness))
            standing += self._standing(harness, self._session.validation, "validation")
            names = {(request.task.id, request.draw, request.repeat) for request in standing}
            names |= {(r.task_id, r.draw, r.repeat) for r in self._tried(harness, history.attempts)}
            scores = defaultdict(list)
            for rollout in sorted(self._stored(harness), key=lambda rollout: rollout.id):
                if (rollout.task_id, rollout.draw, rollout.repeat) in names:
                    scores[rollout.task_id].append(rollout.score)
            for task in (*self._session.search, *self._session.validation):
                past[task.id].append(scores[task.id])
        return past

    def _run(self, requests: Sequence[RolloutRequest], label: str) -> list[list[Rollout | None]]:
        by_task = defaultdict(list)
        for request, rollout in zip(requests, self._session.runner.run(requests, label), strict=True):
            by_task[request.task.id].append(rollout)
        return list(by_task.values())

    def _settled(self, harness: str) -> set[str]:
        """The tasks that a winner, in its trial, and the harness before it always passed."""
        if not (won := self._won_by(harness)):
            return set()
        base, before, after = won[-1].plan.base, defaultdict(list), defaultdict(list)
        usual = [rollout for rollout in self._stored(base) if rollout.draw == "search"]
        for rollout in (*usual, *self._tried(base, [*self._won_by(base), *won])):
            before[rollout.task_id].append(rollout.score)
        for rollout in self._tried(harness, won):
            after[rollout.task_id].append(rollout.score)
        return {task for task in after if is_settled(before[task], after[task], self._session.config.search)}

    def _won_by(self, harness: str) -> list[Attempt]:
        return [a for a in self._session.history().promotions if a.patch and a.patch.harness == harness]

    def _standing(
        self, harness: str, tasks: Sequence[Task], split: SplitName, settled: Collection[str] = ()
    ) -> list[RolloutRequest]:
        """No run is preferred for its score. A settled task gets no runs beyond those paid for."""
        paid = defaultdict(list)
        for rollout in self._tried(harness, self._won_by(harness)):
            paid[rollout.task_id].append((rollout.draw, rollout.repeat))
        wanted, requests = self._wanted(split), []
        usual = [("search", repeat) for repeat in range(wanted)]
        for task in tasks:
            first = sorted(paid[task.id], key=lambda run: (run[0] != "search", run))
            chosen = list(dict.fromkeys(first + ([] if task.id in settled else usual)))[:wanted]
            requests += [RolloutRequest(harness, task, split, repeat, draw) for draw, repeat in chosen]
        return requests

    def _wanted(self, split: SplitName) -> int:
        settings = self._session.config.search
        return validation_repeats(settings) if split == "validation" else settings.repeats

    def _tried(self, harness: str, attempts: Sequence[Attempt]) -> list[Rollout]:
        trials = self._session.ledger.read(TrialRuns, attempt=[attempt.plan.attempt for attempt in attempts])
        ids = {rollout for trial in trials for rollout in trial.rollouts}
        return [rollout for rollout in self._stored(harness) if rollout.id in ids] if ids else []

    def _stored(self, harness: str) -> list[Rollout]:
        epoch = self._session.runner.conditions.epoch
        return self._session.ledger.read(Rollout, harness=harness, setting=epoch.setting, epoch=epoch.number)
