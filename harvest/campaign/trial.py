"""Runs a candidate against the incumbent, giving a gate the real rollouts that it asks for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from harvest.campaign.baseline import Baselines
from harvest.campaign.evidence import Evidence
from harvest.config import SearchSettings
from harvest.errors import ModelError
from harvest.gates.pairs import PairedRuns
from harvest.gates.paper import check_behaviour
from harvest.gates.policy import run_gate
from harvest.gates.replay import replay_gate
from harvest.gates.retries import HARNESS_CAN_CAUSE, check_retries, tasks_to_recheck
from harvest.gates.trial import SIDES, RunRequest, Side, TrialResult
from harvest.gates.usage import check_usage
from harvest.progress import note
from harvest.records import digest
from harvest.roles import Validator
from harvest.roles.parallel import parallel_map_with_refusals
from harvest.roles.validator import inconclusive, require_new_actions
from harvest.roles.view import Comparison
from harvest.rollout.replay.player import RunnerPlayer
from harvest.rollout.runner import RolloutRequest
from harvest.scoring import Runs, scores_of
from ledger.calls import count_runs
from ledger.history import read_attempts
from ledger.reader import LedgerReader
from ledger.records import (
    Assessment,
    AssessmentRecord,
    CheckResult,
    Decision,
    Fault,
    Plan,
    Prediction,
    Rollout,
    RunCounts,
)
from ledger.replays import PAIRS_DRAW
from ledger.trials import TrialRuns
from ledger.writer import Ledger


class RolloutTrial:
    """A `Trial` on real rollouts. It checks no behaviour, so it suits an edit that came with no plan."""

    def __init__(self, baselines: Baselines, base: str, candidate: str, label: str) -> None:
        self._baselines, self._label = baselines, label
        self._harnesses = {"incumbent": base, "candidate": candidate}
        self._tasks = {task.id: task for task in baselines.tasks.all}
        self.search: Sequence[str] = [task.id for task in baselines.tasks.search]
        self.validation: Sequence[str] = [task.id for task in baselines.tasks.validation]
        self.predicted: Sequence[str] = ()
        self.infeasible: Collection[str] = {task.id for task in self._tasks.values() if not task.feasible}
        self.repeats = baselines.settings.repeats
        self.name = _draw_name(base, candidate, label)
        self._draw_suffix = ""
        """Set for a patch's second trial, so that it shares no run of the candidate with the first."""
        self.rollouts: dict[Side, dict[str, Rollout]] = {"incumbent": {}, "candidate": {}}
        self._left_out: set[tuple[str, str, str, int]] = set()
        self.pairs: PairedRuns | None = None
        """The replay gate's runs, once it has begun."""

    def run_gates(self) -> TrialResult:
        """Run the configured gate, the caps on steps and cost, and the check on retried rollouts."""
        settings = self._baselines.settings
        result = self._run_replay_gate() if settings.gate == "replay" else run_gate(self, settings)
        incumbent, candidate = (runs.values() for runs in self.rollouts.values())
        result = check_usage(result, incumbent, candidate, settings)
        if result.promote and (tasks := tasks_to_recheck(incumbent, candidate, self._faulted_ids())):
            result = replace(result, checks=(*result.checks, self._check_fault_rate(tasks)))
        return result

    def count_runs(self) -> RunCounts:
        """Count the runs of both harnesses that the gates have asked for."""
        scored = [run for side in self.rollouts.values() for run in side.values()]
        return count_runs(self._baselines.ledger, [*scored, *[None] * len(self._left_out)])

    def decision(self, result: TrialResult, attempt: int) -> Decision:
        """Return the record of a result, with the candidate's live rollouts and the counts of all."""
        live = sum(run.live for run in self.rollouts["candidate"].values())
        return result.to_decision(attempt, live).model_copy(update={"runs": self.count_runs()})

    def runs_record(self, attempt: int) -> TrialRuns:
        return TrialRuns(
            attempt=attempt, rollouts=tuple(run for side in self.rollouts.values() for run in side)
        )

    def past_scores(self, task: str) -> Sequence[Sequence[float]]:
        return self._past_scores.get(task, [])

    def scores(self, requests: Sequence[RunRequest]) -> list[float | None]:
        return scores_of(self._run(requests, self.name))

    def check_behaviour(self) -> CheckResult:
        return CheckResult(gate="behaviour", passed=True, reason="Nothing was predicted.")

    def _run_replay_gate(self) -> TrialResult:
        baselines, (base, candidate) = self._baselines, self._harnesses.values()
        search, validation = baselines.run_both_splits(base)
        baseline = dict(zip(self._tasks, [*search, *validation], strict=True))
        player, tasks = RunnerPlayer(baselines.runner, self._label), baselines.tasks
        draw = PAIRS_DRAW + digest(self.name)[:10]
        spare = baselines.spare_validation_runs(base, tasks.validation)
        self.pairs = pairs = PairedRuns(
            player, base, candidate, draw, tasks.search, tasks.validation, baseline, spare, self._draw_suffix
        )
        result = replay_gate(pairs, self.predicted, self.check_behaviour, self._with_margin_left())
        for task in self._tasks:
            for number, pair in enumerate(pairs.all_pairs(task)):
                for side, run in zip(SIDES, pair, strict=True):
                    if run:
                        self.rollouts[side][run.id] = run
                    else:
                        self._left_out.add((self._harnesses[side], task, draw, number))
        if explanation := player.explain_fallbacks():
            first, *others = result.checks
            explained = first.model_copy(update={"reason": f"{first.reason} {explanation}"})
            result = replace(result, checks=(explained, *others))
        return result

    def _with_margin_left(self) -> SearchSettings:
        """Return the settings with the margin less the score that earlier promotions have given up."""
        settings, history = self._baselines.settings, self._baselines.history()
        earlier = history.ancestry() if self._harnesses["incumbent"] == history.incumbent else []
        change = sum(attempt.decision.estimate or 0 for attempt in earlier if attempt.decision)
        return settings.model_copy(update={"margin": max(0, settings.margin + min(0, change))})

    def _check_fault_rate(self, tasks: Sequence[str]) -> CheckResult:
        pairs = [
            RunRequest(side, task, n, fresh=True) for n, task in enumerate(tasks) for side in self.rollouts
        ]
        rollouts, faulted = self._run(pairs, f"{self.name}-retries"), self._faulted_ids()
        met_fault = [rollout is None or rollout.id in faulted for rollout in rollouts]
        return check_retries(list(zip(met_fault[::2], met_fault[1::2], strict=True)))

    def _faulted_ids(self) -> set[str]:
        harnesses, ledger = list(self._harnesses.values()), self._baselines.ledger
        return {fault.rollout for fault in ledger.read(Fault, harness=harnesses, source=HARNESS_CAN_CAUSE)}

    def _run(self, wanted: Sequence[RunRequest], fresh_draw: str) -> list[Rollout | None]:
        requests = [
            RolloutRequest(
                self._harnesses[run.side],
                self._tasks[run.task],
                "search" if run.task in self.search else "validation",
                run.repeat,
                fresh_draw if run.fresh else f"search{self._draw_suffix}",
            )
            for run in wanted
        ]
        rollouts = self._baselines.runner.run(requests, self._label)
        for run, rollout in zip(wanted, rollouts, strict=True):
            if rollout:
                self.rollouts[run.side][rollout.id] = rollout
        lost = (request for request, rollout in zip(requests, rollouts, strict=True) if rollout is None)
        self._left_out |= {(each.harness, each.task.id, each.draw, each.repeat) for each in lost}
        return rollouts

    @cached_property
    def _past_scores(self) -> dict[str, list[list[float]]]:
        is_current = self._harnesses["incumbent"] == self._baselines.history().incumbent
        return self._baselines.past_scores() if is_current else {}


class PlannedTrial(RolloutTrial):
    """A trial of the Engineer's patch, which also has the Validator check the plan's predictions."""

    def __init__(
        self, evidence: Evidence, ledger: Ledger, plan: Plan, candidate: str, validator: Validator
    ) -> None:
        super().__init__(evidence.baselines, plan.base, candidate, f"attempt {plan.attempt}")
        self._evidence, self._ledger, self._plan, self._validator = evidence, ledger, plan, validator
        self.name = _draw_name(plan.base, candidate, f"attempt {_first_undecided(ledger, plan, candidate)}")
        earlier = (a for a in read_attempts(ledger, campaign=plan.campaign) if a.was_run)
        if any(a.patch and a.patch.harness == candidate for a in earlier):
            self._draw_suffix = f"-{digest(self.name)[:10]}"
        self.predicted = sorted({task for prediction in plan.predictions for task in prediction.tasks})
        tasks = [self._tasks[task] for task in self.predicted]
        for runs in evidence.baselines.run(plan.base, tasks, "search", self._label):
            self.rollouts["incumbent"] |= {rollout.id: rollout for rollout in runs if rollout}

    def check_behaviour(self) -> CheckResult:
        plan, pairs = self._plan, self.pairs
        tasks = [task for task in self._baselines.tasks.search if task.id in self.predicted]
        before: Runs
        after: Runs
        if pairs:
            tasks = [task for task in tasks if task.id in pairs.affected]
            before, after = (
                [[pair[n] for pair in pairs.surveyed[task.id]] for task in tasks] for n in (0, 1)
            )
        elif self._draw_suffix:
            repeats = range(self.repeats)
            before, after = (
                [self._run([RunRequest(side, task.id, n) for n in repeats], "") for task in tasks]
                for side in SIDES
            )
        else:
            before, after = (
                self._baselines.run(harness, tasks, "search", "predicted tasks", in_full=True)
                for harness in self._harnesses.values()
            )
        compared = self._evidence.before_and_after(tasks, before, after)
        return check_behaviour(
            plan.predictions, assess_predictions(self._validator, plan, compared, self._ledger)
        )


def _draw_name(base: str, candidate: str, label: str) -> str:
    return f"confirm-{digest(base, candidate, label)[:10]}"


def _first_undecided(ledger: LedgerReader, plan: Plan, candidate: str) -> int:
    """Return the attempt that began this trial. One that a cap cut short goes on with its paid runs."""
    first = plan.attempt
    for earlier in reversed(read_attempts(ledger)):
        if earlier.plan.base == plan.base and earlier.patch and earlier.patch.harness == candidate:
            if earlier.was_run:
                break  # its rollouts have already decided an attempt
            if earlier.decision is None:
                first = earlier.plan.attempt
    return first


def assess_predictions(
    validator: Validator, plan: Plan, compared: Mapping[str, Comparison], ledger: Ledger
) -> list[AssessmentRecord]:
    """Assess each prediction on each of its tasks. Each answer is recorded, so a resume asks none twice.

    `compared` lacks the tasks whose runs the patch left unchanged.
    """

    def assess(case: tuple[Prediction, str]) -> Assessment:
        if case[1] not in compared:
            return inconclusive("The patch changed none of this task's runs.")
        return require_new_actions(validator.assess(case[0], compared[case[1]]), compared[case[1]])

    decided = {(v.prediction, v.task_id) for v in ledger.read(AssessmentRecord, attempt=plan.attempt)}
    cases = [(p, task) for p in plan.predictions for task in dict.fromkeys(p.tasks)]
    waiting = [(prediction, task) for prediction, task in cases if (prediction.id, task) not in decided]
    missing = []
    for (prediction, task), found in parallel_map_with_refusals(
        validator, assess, waiting, require_answer=not decided
    ):
        case = {"attempt": plan.attempt, "prediction": prediction.id, "task_id": task}
        if isinstance(found, ModelError):
            note(f"  {prediction.id} was not assessed on {task}: {found}")
            blank = Assessment(verdict="inconclusive", reason=f"Not judged: {found}")
            missing.append(AssessmentRecord.model_validate(case | blank.model_dump()))
        else:
            ledger.add(AssessmentRecord.model_validate(case | found.model_dump()))
    if missing:
        _require_same_result_either_way(plan, ledger.read(AssessmentRecord, attempt=plan.attempt), missing)
        ledger.add(*missing)
    return list(ledger.read(AssessmentRecord, attempt=plan.attempt))


def _require_same_result_either_way(
    plan: Plan, given: list[AssessmentRecord], missing: list[AssessmentRecord]
) -> None:
    """Raise ModelError if the missing assessments could change the behaviour gate's result."""

    def passes_if(verdict: str) -> bool:
        supposed = [case.model_copy(update={"verdict": verdict}) for case in missing]
        return check_behaviour(plan.predictions, given + supposed).passed

    if passes_if("supported") != passes_if("refuted"):
        raise ModelError(
            f"Attempt {plan.attempt} cannot be decided, as the Validator gave no answer on some tasks. "
            f"{missing[0].reason} The rollouts are kept. Raise its max_tokens or choose another model, "
            "and run again."
        )
