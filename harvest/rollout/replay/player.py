"""Gives a trial its replays and rollouts, and records each replay so that a resume repeats none."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from harvest.formatting import counted
from harvest.rollout.runner import RolloutRequest, Runner
from ledger.records import Rollout
from ledger.replays import FailedRestore, Replay, ReplayOutcome


@dataclass
class RunnerPlayer:
    """The `Player` of a real campaign. `label` names its work in the progress messages."""

    runner: Runner
    label: str
    fallbacks: Counter[str] = field(default_factory=Counter)
    """Why recorded runs could not be replayed or continued, and how many for each reason."""

    def __post_init__(self) -> None:
        self._not_restored: set[tuple[str, str]] = set()
        self._unusable: set[str] = set()

    def run(self, requests: Sequence[RolloutRequest]) -> list[Rollout | None]:
        runs = self.runner.run(requests, self.label) if requests else []
        for n, (request, run) in enumerate(zip(requests, runs, strict=True)):
            if request.source and (reason := self._why_not_continued(request, request.source, run)):
                self.fallbacks[reason] += self.was_restored(request)
                self._not_restored.add((request.harness, request.source.id))
                runs[n] = None
        return runs

    def was_restored(self, request: RolloutRequest) -> bool:
        return request.source is None or (request.harness, request.source.id) not in self._not_restored

    def replay(self, requests: Sequence[RolloutRequest]) -> list[ReplayOutcome]:
        runner = self.runner
        jobs = {job.key.id: job for job in runner.jobs_for(requests)}
        known = {each.rollout: each for each in runner.ledger.read(Replay, rollout=list(jobs))}
        if missing := [job for job in jobs.values() if job.key.id not in known]:
            runner.budget.require_open()
            (progress := runner.progress.fork()).begin(self.label, len(missing), "replays")
            found = runner.replayer.replay(missing, runner.harness_folder, progress.advance)
            for job, replayed in zip(missing, found, strict=True):
                assert job.source is not None
                known[job.key.id] = Replay(
                    **job.key.model_dump(include={"campaign", "harness", "task_id"}),
                    rollout=job.key.id,
                    source=job.source.id,
                    outcome=replayed.outcome,
                    reason=replayed.reason,
                )
            runner.ledger.add(*(known[job.key.id] for job in missing))
        replays = [known[name] for name in jobs]
        unusable = {each.rollout: each.reason or "" for each in replays if each.outcome == "unreplayable"}
        self.fallbacks.update(why for name, why in unusable.items() if name not in self._unusable)
        self._unusable |= unusable.keys()
        return [each.outcome for each in replays]

    def explain_fallbacks(self) -> str:
        """Say how many recorded runs were of no use, with the commonest reason. Empty if there were none."""
        if not self.fallbacks.total():
            return ""
        ((reason, _),) = self.fallbacks.most_common(1)
        return (
            f"{counted(self.fallbacks.total(), 'recorded run')} could not be replayed or continued, so those "
            f"tasks got independent runs. The commonest reason: {reason}."
        )

    def _why_not_continued(self, request: RolloutRequest, source: Rollout, run: Rollout | None) -> str | None:
        if run:
            return None if run.source == source.id else "the executor played it from the start"
        (job,) = self.runner.jobs_for([request])
        failure = self.runner.ledger.last(FailedRestore, rollout=job.key.id)
        return failure.reason if failure else None
