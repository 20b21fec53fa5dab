"""One attempt: plan, patch, gates, decision. Each step is in the ledger before the next begins."""

from collections.abc import Sequence

from harvest.campaign.session import Session
from harvest.campaign.trial import PlannedTrial
from harvest.errors import HarvestError, OutageError
from harvest.gates.smoke import check_smoke
from harvest.gates.static import LeakPatterns, check_static
from harvest.gates.trial import TrialResult
from harvest.process.scratch import require_disk_space
from harvest.roles import Engineer, Roles
from harvest.roles.plans import plan_errors
from harvest.roles.view import NOTEBOOK, Brief
from ledger.records import CheckRecord, CheckResult, Decision, Patch, Plan
from ledger.trials import TrialRuns

MAX_REVISIONS = 4
MAX_INVALID_PATCHES = 10


def register_plan(
    session: Session, engineer: Engineer, brief: Brief, round: int, notebook: str = ""
) -> Plan | None:
    with session.workspace.copy_of(brief.view.harness) as folder:
        if notebook:
            (folder / NOTEBOOK).unlink(missing_ok=True)  # it might be a link
            (folder / NOTEBOOK).write_text(notebook, encoding="utf-8")
        proposal = engineer.plan(brief, folder)
    if proposal is None:
        return None
    if problems := " ".join(plan_errors(proposal, brief)):
        raise HarvestError(f"The Engineer's plan is not valid. {problems} Run again to ask for another.")
    number = session.ledger.count(Plan) + 1
    plan = Plan(
        **proposal.model_dump(),
        attempt=number,
        campaign=session.campaign.id,
        round=round,
        base=brief.view.harness,
    )
    session.ledger.add(plan)
    return plan


def decide(session: Session, roles: Roles, brief: Brief, plan: Plan) -> Decision:
    patch = write_valid_patch(session, roles.engineer, brief, plan)
    if isinstance(patch, Decision):
        return patch
    session.ledger.publish()
    return run_trial(session, roles, plan, patch)


def run_trial(session: Session, roles: Roles, plan: Plan, patch: Patch) -> Decision:
    trial = PlannedTrial(session, plan, patch.harness, roles.validator)
    judgement, effort = trial.judge()
    decision = Decision(
        attempt=plan.attempt,
        decision="promote" if judgement.promote else "reject",
        reason=reason_for(judgement),
        charged=True,
        stage=judgement.stage,
        rollouts=len(trial.rollouts["candidate"]),
        search_change=judgement.search_change,
        validation_change=judgement.validation_change,
        estimate=judgement.estimate.value if judgement.estimate else None,
        low=judgement.estimate.low if judgement.estimate else None,
        high=judgement.estimate.high if judgement.estimate else None,
        steps_change=effort.steps,
        cost_change=effort.cost,
    )
    runs = TrialRuns(
        attempt=plan.attempt, rollouts=tuple(run for arm in trial.rollouts.values() for run in arm)
    )
    session.ledger.add(*(_result(patch, ruling) for ruling in judgement.rulings), runs, decision)
    return decision


def reason_for(judgement: TrialResult) -> str:
    return " ".join(ruling.reason for ruling in judgement.rulings if ruling.passed == judgement.promote)


def write_valid_patch(session: Session, engineer: Engineer, brief: Brief, plan: Plan) -> Patch | Decision:
    """The patch once it passes L0 and L1, or the recorded rejection of one that never did."""
    patch, failure = _settled_patch(session, engineer, brief, plan)
    if failure is None:
        return patch
    decision = Decision(
        attempt=plan.attempt, decision="reject", reason=f"{failure.gate}: {failure.reason}", charged=False
    )
    session.ledger.add(decision)
    return decision


def _settled_patch(
    session: Session, engineer: Engineer, brief: Brief, plan: Plan
) -> tuple[Patch, CheckResult | None]:
    """The patch once it passes L0 and L1, or the last one and its failure when repairs run out."""
    patch = session.ledger.last(Patch, attempt=plan.attempt)
    failure = _local_failure(session, brief, plan, patch) if patch else None
    while patch is None or (failure is not None and patch.revision < MAX_REVISIONS):
        with session.workspace.copy_of(patch.harness if patch else plan.base) as folder:
            engineer.patch(brief, plan, folder, failure)
            harness = session.workspace.freeze(folder, plan.title, parent=plan.base)
        if patch is not None and harness == patch.harness:
            break
        revision = patch.revision + 1 if patch else 1
        patch = Patch(
            attempt=plan.attempt,
            revision=revision,
            harness=harness,
            diff=session.workspace.diff(plan.base, harness),
        )
        session.ledger.add(patch)
        failure = _local_failure(session, brief, plan, patch)
    return patch, failure


def _local_failure(session: Session, brief: Brief, plan: Plan, patch: Patch) -> CheckResult | None:
    results = session.ledger.read(CheckRecord, attempt=patch.attempt, revision=patch.revision)
    if not results:
        results = [
            _result(patch, ruling) for ruling in _check_candidate(session, brief, plan.base, patch.harness)
        ]
        session.ledger.add(*results)
    return next((result for result in results if not result.passed), None)


def _check_candidate(session: Session, brief: Brief, base: str, candidate: str) -> list[CheckResult]:
    for earlier in session.history().attempts:
        if (
            earlier.decision
            and earlier.decision.charged
            and earlier.patch
            and earlier.patch.harness == candidate
        ):
            reason = f"Attempt {earlier.plan.attempt} was this very harness."
            return [CheckResult(gate="L0", passed=False, reason=reason)]
    return check_locally(session, base, candidate, [task.card.instruction for task in brief.view.tasks])


def check_locally(
    session: Session, base: str, candidate: str, instructions: Sequence[str]
) -> list[CheckResult]:
    """L0, and L1 if that passes."""
    giveaways = LeakPatterns([task.id for task in (*session.search, *session.validation)], instructions)
    static = check_static(session.workspace, base, candidate, session.config.harness, giveaways)
    if not static.passed:
        return [static]
    with session.workspace.copy_of(candidate) as folder:
        smoke = check_smoke(folder, session.config)
    if not smoke.passed:
        _require_working_setup(session, base)
    return [static, smoke]


def _require_working_setup(session: Session, base: str) -> None:
    """A failure of L1 is the patch's only if the harness still passes without it."""
    require_disk_space()
    with session.workspace.copy_of(base) as folder:
        ruling = check_smoke(folder, session.config)
    if not ruling.passed:
        raise OutageError(
            f"Paused, as the harness fails L1 even without the patch. {ruling.reason}\n"
            "Nothing was judged. Fix the cause, then run again."
        )


def _result(patch: Patch, ruling: CheckResult) -> CheckRecord:
    return CheckRecord(**ruling.model_dump(), attempt=patch.attempt, revision=patch.revision)
