"""Gets a plan and then a patch from the Engineer, and checks the patch with L0 and L1."""

from collections.abc import Sequence
from dataclasses import dataclass

from harvest.campaign.tasks import OpenTasks
from harvest.config import Config
from harvest.errors import HarvestError, OutageError
from harvest.gates.smoke import check_patched, check_smoke
from harvest.gates.static import LeakPatterns, check_static
from harvest.process.scratch import require_disk_space
from harvest.roles import Engineer
from harvest.roles.engineer import plan_errors
from harvest.roles.validator import undecidable_predictions
from harvest.roles.view import NOTEBOOK, Brief
from harvest.workspace import Workspace
from ledger.corrections import read_corrections
from ledger.history import Attempt, read_attempts
from ledger.records import CheckRecord, CheckResult, Decision, Patch, Plan
from ledger.turned_down import read_turned_down
from ledger.writer import Ledger

MAX_REVISIONS = 4


@dataclass(frozen=True)
class PatchWriter:
    """Has an Engineer plan and patch. Each step is recorded before the next, so a resume repeats none."""

    ledger: Ledger
    workspace: Workspace
    config: Config
    campaign: int
    tasks: OpenTasks

    def register_plan(self, engineer: Engineer, brief: Brief, round: int, notebook: str = "") -> Plan | None:
        """Ask for a plan, and record it as a new attempt. Return None if the Engineer has no idea left."""
        with self.workspace.copy_of(brief.view.harness) as folder:
            if notebook:
                (folder / NOTEBOOK).unlink(missing_ok=True)  # it might be a link
                (folder / NOTEBOOK).write_text(notebook, encoding="utf-8")
            proposal = engineer.plan(brief, folder)
        if proposal is None:
            return None
        if problems := " ".join(plan_errors(proposal, brief)):
            raise HarvestError(f"The Engineer's plan is not valid. {problems} Run again to ask for another.")
        number, base = self.ledger.count(Plan) + 1, brief.view.harness
        plan = Plan(**proposal.model_dump(), attempt=number, campaign=self.campaign, round=round, base=base)
        self.ledger.add(plan)
        return plan

    def write_patch(self, engineer: Engineer, brief: Brief, plan: Plan) -> Patch | Decision:
        """Ask for a patch, and for repairs until it passes L0 and L1. If it never does, reject it."""
        patch = self.ledger.last(Patch, attempt=plan.attempt)
        if patch is None and (reason := self._why_undecidable(brief, plan)):
            return self._reject_without_rollouts(plan, reason)
        failure = self._first_failure(brief, plan, patch) if patch else None
        while patch is None or (failure is not None and patch.revision < MAX_REVISIONS):
            with self.workspace.copy_of(patch.harness if patch else plan.base) as folder:
                engineer.patch(brief, plan, folder, failure)
                harness = self.workspace.freeze(folder, plan.title, parent=plan.base)
            if patch is not None and harness == patch.harness:
                break
            revision, diff = patch.revision + 1 if patch else 1, self.workspace.diff(plan.base, harness)
            self.ledger.add(
                patch := Patch(attempt=plan.attempt, revision=revision, harness=harness, diff=diff)
            )
            failure = self._first_failure(brief, plan, patch)
        if failure is None:
            return patch
        return self._reject_without_rollouts(plan, f"{failure.gate}: {failure.reason}")

    def _first_failure(self, brief: Brief, plan: Plan, patch: Patch) -> CheckResult | None:
        """Check the patch, unless its results are recorded, and return the first that failed."""
        results = self.ledger.read(CheckRecord, attempt=patch.attempt, revision=patch.revision)
        if not results:
            results = [check_record(patch, result) for result in self._check(brief, plan, patch.harness)]
            self.ledger.add(*results)
        return next((result for result in results if not result.passed), None)

    def _check(self, brief: Brief, plan: Plan, candidate: str) -> list[CheckResult]:
        attempts = read_attempts(self.ledger, campaign=self.campaign)
        judged = [a for a in attempts if a.was_run and a.patch and a.patch.harness == candidate]
        if judged and not _may_be_judged_again(plan, judged):
            reason = f"Attempt {judged[-1].plan.attempt} was this very harness."
            return [CheckResult(gate="L0", passed=False, reason=reason)]
        diff = self.workspace.diff(plan.base, candidate)
        for refusal in read_turned_down(self.ledger, read_corrections(self.ledger).standing):
            if refusal.covers(plan, diff):
                reason = f"It repeats attempt {refusal.attempt.plan.attempt}, which a reviewer turned down."
                return [CheckResult(gate="L0", passed=False, reason=reason)]
        instructions = [task.card.instruction for task in brief.view.tasks]
        leaks = LeakPatterns([task.id for task in self.tasks.all], instructions)
        return check_without_rollouts(self.workspace, self.config, plan.base, candidate, leaks)

    def _why_undecidable(self, brief: Brief, plan: Plan) -> str:
        """Say why none of the plan's predictions could ever be supported. Empty if one could."""
        validator = self.config.roles.validator
        if not (validator.builtin or validator.model):  # a class of the user's may read a check its own way
            return ""
        problems = undecidable_predictions(plan, brief)
        return " ".join(problems) if len(problems) == len(plan.predictions) else ""

    def _reject_without_rollouts(self, plan: Plan, reason: str) -> Decision:
        rejection = Decision(attempt=plan.attempt, decision="reject", reason=reason, charged=False)
        self.ledger.add(rejection)
        return rejection


def _may_be_judged_again(plan: Plan, judged: Sequence[Attempt]) -> bool:
    """Whether a patch gets its one second trial: only its predictions failed, and this plan has others."""
    first = judged[0]
    new_predictions = first.plan.base == plan.base and first.plan.predictions != plan.predictions
    return new_predictions and first.has_second_trial_left(judged)


def check_without_rollouts(
    workspace: Workspace,
    config: Config,
    base: str,
    candidate: str,
    leaks: LeakPatterns,
    *,
    needs_card: bool = True,
) -> list[CheckResult]:
    """Run L0, and L1 if that passes. Raises OutageError if the base harness fails L1 too."""
    static = check_static(workspace, base, candidate, config.harness, leaks, needs_card=needs_card)
    if not static.passed:
        return [static]
    smoke = check_patched(workspace, base, candidate, config)
    if not smoke.passed:
        require_disk_space()
        with workspace.copy_of(base) as folder:
            unpatched = check_smoke(folder, config)
        if not unpatched.passed:
            raise OutageError(
                f"Paused, as the harness fails L1 even without the patch. {unpatched.reason}\n"
                "Nothing was judged. Fix the cause, then run again."
            )
    return [static, smoke]


def check_record(patch: Patch, result: CheckResult) -> CheckRecord:
    return CheckRecord(**result.model_dump(), attempt=patch.attempt, revision=patch.revision)
