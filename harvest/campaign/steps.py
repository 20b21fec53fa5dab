"""The steps that a search strategy is made of: diagnose, plan, patch, run and gate."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Literal

from gaft.suspicions import find_setup_faults
from harvest.campaign.corrections.guidance import (
    announce,
    build_guidance,
    without_broken_tasks,
    without_muted,
)
from harvest.campaign.diagnosis import analyse_failures, find_modes, verified_findings
from harvest.campaign.evidence import Evidence
from harvest.campaign.experiments import CampaignExperiments
from harvest.campaign.frozen_config import comparable
from harvest.campaign.interventions import run_interventions
from harvest.campaign.milestones import search_milestones, with_milestone_runs
from harvest.campaign.patches import PatchWriter, check_record
from harvest.campaign.rejections import explain_rejection
from harvest.campaign.stored_steps import store_missing_steps
from harvest.campaign.trial import PlannedTrial, RolloutTrial
from harvest.errors import ModelError
from harvest.gates.trial import TrialResult
from harvest.gates.wording import describe_change, explain_decision
from harvest.progress import Progress, note
from harvest.roles import Engineer, Roles
from harvest.roles.advice import explain_no_idea
from harvest.roles.clusterer import MIN_TASKS
from harvest.roles.experiments import UsesExperiments
from harvest.roles.remedies import explain_inapplicable, library_for
from harvest.roles.view import Brief, SearchView
from harvest.rollout.runner import RolloutRequest
from harvest.scoring import Runs, mean_score
from ledger.branches import Intervention
from ledger.calls import count_runs
from ledger.corrections import Corrections, read_corrections
from ledger.history import History, read_attempts
from ledger.records import CampaignRecord, Decision, Finding, Mode, Patch, Plan, Record, Round
from ledger.rescues import by_finding, rank_by_rescues
from ledger.writer import Ledger

ModeFinder = Callable[[SearchView, int, int], Sequence[Mode]]
"""Given a view, the campaign's number and the round's, returns the round's failure modes."""


class SearchSteps:
    """What a strategy can do in an open campaign. Each method records its work, so none is repeated."""

    def __init__(self, evidence: Evidence, ledger: Ledger, roles: Roles, progress: Progress) -> None:
        self._evidence, self._baselines, self._config = evidence, evidence.baselines, evidence.config
        self._ledger, self._progress, self._campaign = ledger, progress, evidence.baselines.campaign
        self.roles, self.tasks = roles, self._baselines.tasks
        self._writer = PatchWriter(ledger, evidence.workspace, self._config, self._campaign.id, self.tasks)
        self._last_view: SearchView | None = None
        self._unanswered: Brief | None = None
        self._validation = {task.id for task in self.tasks.validation}
        self._announced: tuple[int, list[str]] | None = None
        if isinstance(roles.engineer, UsesExperiments):
            roles.engineer.use_experiments(CampaignExperiments(evidence))

    def diagnose(self, harness: str, round: int, mode_finder: ModeFinder | None = None) -> Brief:
        """Run the harness's baseline, diagnose it as this round, and return the Engineer's brief.

        A `mode_finder` takes the place of the Analyst and the Clusterer.
        """
        self._announce_corrections(round, read_corrections(self._ledger))
        view, ledger, campaign = self._view_of(harness), self._ledger, self._campaign
        if not ledger.count(Round, campaign=campaign.id, number=round):
            if mode_finder is None:
                search_milestones(self._evidence, view, round)
            self._record_round(view, round, (mode_finder or self._find_modes)(view, campaign.id, round))
        if limit := self._config.interventions:
            findings, modes = without_muted(*self._findings_and_modes(round), read_corrections(ledger))
            run_interventions(self._baselines.runner, view, findings, _shared_modes(modes), limit)
        return self._brief(view, round)

    def score_last_round(self, harness: str, round: int) -> None:
        """Record a round in which no attempt will be made. It is diagnosed only if no model is needed."""
        if self._ledger.count(Round, campaign=self._campaign.id, number=round):
            return
        view, roles = self._view_of(harness), self._config.roles
        paid = roles.analyst.model or roles.clusterer.model
        self._record_round(view, round, None if paid else self._find_modes(view, self._campaign.id, round))

    def plan(self, brief: Brief, engineer: Engineer | None = None, notebook: str = "") -> Plan | None:
        """Return the undecided attempt's plan, or ask the Engineer for a new one. None if it has no idea."""
        if undecided := self.history().undecided:
            plan: Plan | None = undecided.plan
        else:
            plan = self._writer.register_plan(engineer or self.roles.engineer, brief, brief.round, notebook)
        if plan:
            note(f"  Attempt {plan.attempt}, in round {plan.round}: {plan.title}")
        self._unanswered = None if plan else self._unanswered or brief
        return plan

    def explain_no_ideas(self) -> None:
        """Say what would give the Engineer an idea, if the last call of `plan` got none."""
        if brief := self._unanswered:
            note("The Engineer has no idea left.")
            if read_corrections(self._ledger).standing:
                note("  That is with the corrections in force: see `harvest correct list`.")
            with self._evidence.workspace.copy_of(brief.view.harness) as folder:
                for line in explain_no_idea(brief, folder, self._config.roles.engineer.builtin):
                    note(f"  {line}")

    def patch(self, brief: Brief, plan: Plan, engineer: Engineer | None = None) -> Patch | None:
        """Return a patch that passes L0 and L1. If repairs run out, reject the attempt and return None."""
        patch = self._writer.write_patch(engineer or self.roles.engineer, brief, plan)
        if isinstance(patch, Decision):
            self._announce(patch)
            return None
        self._ledger.publish()
        return patch

    def run(self, harness: str, split: Literal["search", "validation"], repeat: int = 0) -> Runs:
        """Return one rollout of each task of the split. The same `repeat` gives the same, stored rollouts."""
        tasks = {"search": self.tasks.search, "validation": self.tasks.validation}[split]
        requests = [RolloutRequest(harness, task, split, repeat) for task in tasks]
        return [[rollout] for rollout in self._baselines.runner.run(requests, f"{split} of {harness[:8]}")]

    def score(self, harness: str, split: Literal["search", "validation"], repeat: int = 0) -> float:
        """Return the mean score of `run`. A fault counts as 0 for every harness but the seed."""
        return mean_score(self.run(harness, split, repeat), candidate=harness != self._campaign.seed)

    def gate(self, plan: Plan, patch: Patch) -> Decision:
        """Put the patch through the utility and behaviour gates, and record whether it is promoted."""
        if decided := self._ledger.last(Decision, attempt=plan.attempt):
            return decided
        self._baselines.run_both_splits(plan.base)
        trial = PlannedTrial(self._evidence, self._ledger, plan, patch.harness, self.roles.validator)
        result = trial.run_gates()
        decision = trial.decision(result, plan.attempt)
        if not result.promote:
            decision = decision.model_copy(update={"reason": explain_rejection(trial, result)})
            self._assess_for_engineer(trial, result)
        checks = [check_record(patch, check) for check in result.checks]
        self.record(*checks, trial.runs_record(plan.attempt), decision)
        return decision

    def trial_without_predictions(self, plan: Plan, harness: str) -> RolloutTrial:
        """Return a trial of an attempt's harness against its base. The caller records the result."""
        return RolloutTrial(self._baselines, plan.base, harness, f"attempt {plan.attempt}")

    def record(self, *records: Record) -> None:
        """Add records to the ledger, all or none. An attempt that is not gated needs its `Decision`."""
        self._ledger.add(*records)
        for decision in (record for record in records if isinstance(record, Decision)):
            self._announce(decision)

    def history(self) -> History:
        """Read what the campaign has recorded so far."""
        return self._baselines.history()

    def time_for(self, rollouts: int) -> str | None:
        """Say how long so many rollouts take at the pace so far. None before the first."""
        return self._progress.time_for(rollouts)

    def _announce(self, decision: Decision) -> None:
        for attempt in read_attempts(self._ledger, attempt=decision.attempt):
            note(f"    {explain_decision(attempt)}")
        if change := describe_change(decision):
            note(f"    Measured: {change}.")

    def _view_of(self, harness: str) -> SearchView:
        if self._last_view is None or self._last_view.harness != harness:
            self._last_view = self._evidence.search_view(harness)
        return without_broken_tasks(self._last_view, read_corrections(self._ledger))

    def _findings_and_modes(self, round: int) -> tuple[Sequence[Finding], Sequence[Mode]]:
        ledger, campaign = self._ledger, self._campaign.id
        return verified_findings(ledger, campaign, round), ledger.read(Mode, campaign=campaign, round=round)

    def _brief(self, view: SearchView, round: int) -> Brief:
        """Build the brief on a diagnosed round, under the corrections that have arrived by now."""
        ledger, campaign = self._ledger, self._campaign
        with ledger.unchanging():
            corrections, found = read_corrections(ledger), self._findings_and_modes(round)
        self._announce_corrections(round, corrections)
        findings, modes = without_muted(*found, corrections)
        tests = by_finding(ledger.read(Intervention, campaign=campaign.id, round=round))
        alike = {other.id for other in ledger.read(CampaignRecord) if comparable(other, campaign)}
        return Brief(
            without_broken_tasks(view, corrections),
            self._config.harness,
            findings,
            tuple(rank_by_rescues(_shared_modes(modes), tests)),
            tuple(a for a in read_attempts(ledger) if a.decision and a.plan.campaign in alike),
            campaign.id,
            round,
            self._baselines.gated,
            interventions=tests,
            guidance=build_guidance(ledger, corrections, *found, self._validation),
        )

    def _announce_corrections(self, round: int, corrections: Corrections) -> None:
        """Say which corrections hold, once in each round and again if that changes."""
        lines = list(announce(corrections, self._validation, self._config.roles.engineer.builtin))
        if self._announced != (round, lines):
            self._announced = round, lines
            for line in lines:
                note(f"  {line}")

    def _assess_for_engineer(self, trial: PlannedTrial, result: TrialResult) -> None:
        """Assess the predictions of a patch that fell before the behaviour gate, if the Engineer can read."""
        engineer = self._config.roles.engineer
        unassessed = result.stage != "replay" and all(check.gate != "behaviour" for check in result.checks)
        if unassessed and (engineer.model or engineer.command):
            with contextlib.suppress(ModelError):  # the decision does not rest on them
                trial.check_behaviour()

    def _find_modes(self, view: SearchView, campaign: int, round: int) -> Sequence[Mode]:
        view, model = with_milestone_runs(self._evidence, view), self._config.roles.analyst.model
        analyse_failures(self.roles.analyst, view, self._ledger, campaign, round, model)
        return find_modes(self.roles.clusterer, self._ledger, campaign, round)

    def _record_round(self, view: SearchView, number: int, modes: Sequence[Mode] | None) -> None:
        """Record a round's scores with its modes, which are None if it was not diagnosed."""
        search, validation = self._baselines.run_both_splits(view.harness)
        scored = Round(
            campaign=self._campaign.id,
            number=number,
            harness=view.harness,
            epoch=self._baselines.runner.epoch.number,
            search=view.search_score,
            validation=view.validation_score,
            runs=count_runs(self._ledger, (run for task in (*search, *validation) for run in task)),
            diagnosed=modes is not None,
            rollouts=tuple(run.id for task in search for run in task if run),
        )
        self._ledger.add(*modes or (), scored)
        store_missing_steps(self._ledger, self._evidence.state)
        self._ledger.publish()  # so that people can correct it while the Engineer works
        shared = _shared_modes(self._ledger.read(Mode, campaign=self._campaign.id, round=number))
        found = f"failure modes that tasks share: {len(shared)}"
        note(
            f"Round {number}: search {view.search_score:.1%}, validation {view.validation_score:.1%}; "
            + (found if scored.diagnosed else "not diagnosed, as the search ends here")
        )
        for suspicion in find_setup_faults([facts.run for task in view.tasks for facts in task.facts.runs]):
            note(f"  Likely a set-up fault: {suspicion.detail}")
        if self._config.roles.engineer.builtin:
            with self._evidence.workspace.copy_of(view.harness) as folder:
                signals, library = {mode.signal for mode in shared}, library_for(view.environment)
                for reason in explain_inapplicable(signals, folder, self._config.harness, library):
                    note(f"  {reason}")


def _shared_modes(modes: Sequence[Mode]) -> tuple[Mode, ...]:
    return tuple(mode for mode in modes if len(mode.tasks) >= MIN_TASKS)
