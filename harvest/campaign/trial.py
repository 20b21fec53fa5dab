"""A candidate against the incumbent on real rollouts: the `Trial` that a gate is given."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

from harvest.campaign.assessments import assess_predictions
from harvest.campaign.baseline import Baselines
from harvest.campaign.evidence import comparisons
from harvest.campaign.session import Session
from harvest.gates.behaviour import check_behaviour
from harvest.gates.policy import run_gate
from harvest.gates.retries import CAUSABLE, check_retries, tasks_to_recheck
from harvest.gates.trial import Arm, RunRequest, TrialResult
from harvest.gates.usage import UsageChange, check_usage, compare_usage
from harvest.records import digest
from harvest.roles import Validator
from harvest.rollout.runner import RolloutRequest
from ledger.history import read_attempts
from ledger.records import CheckResult, Fault, Plan, Rollout, SplitName


class RolloutTrial:
    """Of an edit that came with no plan, so that there is no behaviour to check."""

    def __init__(self, session: Session, base: str, candidate: str, label: str) -> None:
        self._session, self._label = session, label
        self._harnesses = {"incumbent": base, "candidate": candidate}
        self._tasks = {task.id: task for task in (*session.search, *session.validation)}
        self.search: Sequence[str] = [task.id for task in session.search]
        self.validation: Sequence[str] = [task.id for task in session.validation]
        self.predicted: Sequence[str] = ()
        self.infeasible: Collection[str] = {task.id for task in self._tasks.values() if not task.feasible}
        self.repeats = session.config.search.repeats
        self.name = _draw_name(base, candidate, label)
        self.rollouts: dict[Arm, dict[str, Rollout]] = {"incumbent": {}, "candidate": {}}

    def judge(self) -> tuple[TrialResult, UsageChange]:
        settings = self._session.config.search
        judgement = run_gate(self, settings)
        incumbent, candidate = (runs.values() for runs in self.rollouts.values())
        effort = compare_usage(incumbent, candidate)
        judgement = replace(judgement, rulings=judgement.rulings + check_usage(effort, settings))
        if judgement.promote and (tasks := tasks_to_recheck(incumbent, candidate, self._faulted())):
            judgement = replace(judgement, rulings=(*judgement.rulings, self._recheck(tasks)))
        return judgement, effort

    def past(self, task: str) -> Sequence[Sequence[float]]:
        return self._past.get(task, [])

    def scores(self, asks: Sequence[RunRequest]) -> list[float | None]:
        return [rollout.score if rollout else None for rollout in self._run(asks, self.name)]

    def behaviour(self) -> CheckResult:
        return CheckResult(gate="behaviour", passed=True, reason="Nothing was predicted.")

    def _recheck(self, tasks: Sequence[str]) -> CheckResult:
        asks = [RunRequest(arm, task, n, fresh=True) for n, task in enumerate(tasks) for arm in self.rollouts]
        rollouts, faulted = self._run(asks, f"{self.name}-retries"), self._faulted()
        met = [rollout is None or rollout.id in faulted for rollout in rollouts]
        return check_retries(list(zip(met[::2], met[1::2], strict=True)))

    def _faulted(self) -> set[str]:
        faults = self._session.ledger.read(Fault, harness=list(self._harnesses.values()), source=CAUSABLE)
        return {fault.rollout for fault in faults}

    def _run(self, asks: Sequence[RunRequest], fresh_draw: str) -> list[Rollout | None]:
        requests = [
            RolloutRequest(
                self._harnesses[ask.arm],
                self._tasks[ask.task],
                self._split_of(ask.task),
                ask.repeat,
                fresh_draw if ask.fresh else "search",
            )
            for ask in asks
        ]
        rollouts = self._session.runner.run(requests, self._label)
        for ask, rollout in zip(asks, rollouts, strict=True):
            if rollout:
                self.rollouts[ask.arm][rollout.id] = rollout
        return rollouts

    @cached_property
    def _past(self) -> dict[str, list[list[float]]]:
        leads = self._harnesses["incumbent"] == self._session.history().incumbent
        return Baselines(self._session).past_scores() if leads else {}

    def _split_of(self, task: str) -> SplitName:
        return "search" if task in self.search else "validation"


class PlannedTrial(RolloutTrial):
    def __init__(self, session: Session, plan: Plan, candidate: str, validator: Validator) -> None:
        super().__init__(session, plan.base, candidate, f"attempt {plan.attempt}")
        self._plan, self._validator = plan, validator
        self.name = _draw_name(plan.base, candidate, f"attempt {_first_undecided(session, plan, candidate)}")
        self.predicted = sorted({task for prediction in plan.predictions for task in prediction.tasks})
        tasks = [self._tasks[task] for task in self.predicted]
        for runs in Baselines(session).evidence(plan.base, tasks, "search", self._label):
            self.rollouts["incumbent"] |= {rollout.id: rollout for rollout in runs if rollout}

    def behaviour(self) -> CheckResult:
        plan, session = self._plan, self._session
        compared = comparisons(session, plan.base, self._harnesses["candidate"], set(self.predicted))
        verdicts = assess_predictions(self._validator, plan, compared, session.ledger)
        return check_behaviour(plan.predictions, verdicts)


def _draw_name(base: str, candidate: str, label: str) -> str:
    return f"confirm-{digest(base, candidate, label)[:10]}"


def _first_undecided(session: Session, plan: Plan, candidate: str) -> int:
    """A trial of the same two harnesses that a cap cut short is taken up again, with the runs it paid for."""
    unfinished = plan.attempt
    for earlier in reversed(read_attempts(session.ledger)):
        if earlier.plan.base == plan.base and earlier.patch and earlier.patch.harness == candidate:
            if earlier.decision is not None and earlier.decision.charged:
                break  # those runs have had their say
            if earlier.decision is None:
                unfinished = earlier.plan.attempt
    return unfinished
