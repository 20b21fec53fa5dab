"""Gives judged episodes their scores, in the coordinator, whichever executor plays them.

A worker stores such an episode with no score, so it outlasts any trouble with the judge. The score is
written to the ledger alone: no tool that reads result folders can take it for a verifier's.
"""

import contextlib
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from functools import partial
from pathlib import Path

from gaft import ActionKind, Run, RunStatus, read_run
from harvest.budget import Budget
from harvest.errors import InputError, ModelError, OutageError
from harvest.judge import EpisodeStep, JudgedEpisode, Verdict
from harvest.models.keys import redact_credentials
from harvest.records import to_valid_utf8
from harvest.rollout.campaign_judge import CampaignJudge
from harvest.rollout.gateway.client import LiveStep
from harvest.rollout.jobs import Executor, Job, JobResult, fault_result
from harvest.rollout.store import Store
from harvest_core.threads import DaemonPool
from ledger.judgings import StepNote, VerdictRecord
from ledger.records import Fault, Rollout, RolloutKey
from ledger.writer import Ledger

VERDICTS_AT_ONCE = 16
Deliberations = dict[Future[Verdict], tuple[Job, Rollout]]


class ScoredStore(Store):
    """The runner's view of the store, in which an episode that awaits its judge is not yet a rollout."""

    def find(self, key: RolloutKey) -> Rollout | None:
        found = super().find(key)
        return None if found is None or found.awaits_judge else found


class JudgingExecutor:
    def __init__(
        self, executor: Executor, scorer: CampaignJudge, budget: Budget, ledger: Ledger, state: Path
    ) -> None:
        self._executor, self._scorer, self._budget = executor, scorer, budget
        self._store, self._pool = Store(state), DaemonPool(VERDICTS_AT_ONCE)
        self._ledger = ledger
        self._watched: dict[str, JudgedEpisode] = {}
        self._lock = threading.Lock()

    def hear(self, body: bytes) -> None:
        """Starts the judge's work on a step. Its replies are stored, and the verdict then finds them."""
        if self._scorer.judge.design.kind != "seeking":
            return
        step = LiveStep.model_validate_json(body)
        if step.number == 0:
            self._forget(step.rollout)
        with self._lock:
            if step.number == 0:
                self._watched[step.rollout] = self._scorer.judge.open_episode()
            if case := self._watched.get(step.rollout):
                with contextlib.suppress(InputError):  # a cluster may play one episode twice
                    refusal = "refused" if step.refused else None
                    case.add(
                        EpisodeStep(
                            step.number, step.screenshot, step.action, refusal=refusal, actions=step.actions
                        )
                    )

    def run(self, jobs: Sequence[Job]) -> Generator[JobResult, None, None]:
        """Stored episodes come first, so that no more are played while the judge is still down."""
        out: Deliberations = {}
        fresh = {job.key.id: job for job in jobs if not self._submit(job, out)}
        yield from self._all_verdicts(out)
        if not fresh:
            return
        with contextlib.closing(self._executor.run(list(fresh.values()))) as outcomes:
            for outcome in outcomes:
                name = outcome.fault.rollout if outcome.fault else outcome.rollout and outcome.rollout.id
                # A worker may die between storing its episode and saying so.
                if not (name and self._submit(fresh.pop(name), out)):
                    self._forget(name or "")
                    yield outcome
                yield from self._verdicts_in(out)
                if name and fresh:
                    self._budget.require_open()
        yield from self._all_verdicts(out)

    def close(self) -> None:
        self._executor.close()
        for name in list(self._watched):
            self._forget(name)

    def _submit(self, job: Job, out: Deliberations) -> bool:
        """Whether the job has a stored episode, which is now before the judge."""
        episode = self._store.find(job.key) if job.task.judged and not job.probe else None
        if episode is None or not episode.awaits_judge:
            return False
        out[self._pool.submit(partial(self._deliberate, episode))] = job, episode
        return True

    def _deliberate(self, episode: Rollout) -> Verdict:
        """On what was stored, so that the verdict never depends on which steps were heard."""
        try:
            run = read_run(self._store.state / episode.path)
            if run.warnings or len(run.steps) != episode.steps:
                return Verdict(verdict="abstain", reward=None, reason="The episode's files are damaged.")
            if any(action.kind is ActionKind.fail for action in run.steps[-1].actions):
                return Verdict(verdict="failure", reward=0, reason="It gave up on a task that can be done.")
            return self._scorer.judge.judge(replace(run, steps=tuple(replace(s, text="") for s in run.steps)))
        finally:
            self._forget(episode.id)

    def _all_verdicts(self, out: Deliberations) -> Iterator[JobResult]:
        while out:
            wait(out, return_when=FIRST_COMPLETED)
            yield from self._verdicts_in(out)

    def _verdicts_in(self, out: Deliberations) -> Iterator[JobResult]:
        for future in sorted(filter(Future.done, out), key=lambda each: each.exception() is not None):
            try:
                verdict = future.result()
            except ModelError as error:
                raise OutageError(
                    f"Paused, as the judge failed: {redact_credentials(str(error))}\n"
                    "Finished episodes are kept, and will be judged without being played again. "
                    "Fix the cause, then run again."
                ) from None
            yield self._record(*out.pop(future), verdict)

    def _record(self, job: Job, episode: Rollout, verdict: Verdict) -> JobResult:
        ledger, judge = self._ledger, self._scorer.accuracy.judge
        judging = VerdictRecord(
            rollout=episode.id,
            **episode.model_dump(include={"campaign", "harness", "split", "task_id", "path"}),
            judge=judge,
            verdict=verdict.verdict,
            reason=to_valid_utf8(redact_credentials(verdict.reason)),
            evidence=tuple(
                StepNote(step=each.step, text=to_valid_utf8(each.quote)) for each in verdict.evidence
            ),
            labels=tuple(StepNote(step=each.step, text=each.label) for each in verdict.labels),
        )
        if verdict.verdict != "abstain":
            ledger.add(judging)
            # The verdict is what was calibrated, and not a fitted model's chance.
            score = float(verdict.verdict == "success")
            return JobResult(rollout=episode.model_copy(update={"score": score, "judge": judge}))
        outcome = fault_result(job, f"The judge abstained: {judging.reason}", "judge")
        assert outcome.fault is not None
        if not ledger.count(Fault, rollout=episode.id, source="judge"):  # the episode was played only once
            ledger.add(judging, outcome.fault)
        return outcome

    def _forget(self, rollout: str) -> None:
        with self._lock:
            if case := self._watched.pop(rollout, None):
                case.close()


def with_judge_score(run: Run, rollout: Rollout) -> Run:
    """A judged rollout's folder holds no score."""
    return run if rollout.judge is None else replace(run, score=rollout.score, status=RunStatus.scored)
