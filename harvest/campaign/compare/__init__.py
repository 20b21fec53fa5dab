"""`compare`: scores backbones, harnesses and step limits against each other, on the same tasks."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime

from harvest.campaign.compare.arms import Arm
from harvest.campaign.compare.plan import CompareOptions, ComparisonPlan, plan_comparison
from harvest.campaign.compare.scores import ArmRuns, pair_arms, score_arm
from harvest.campaign.interleaving import ArmRequests, run_interleaved
from harvest.campaign.sealed import count_earlier_openings, record_opening
from harvest.campaign.session import Session
from harvest.errors import OutageError
from harvest.formatting import counted
from harvest.progress import note
from harvest.records import Task, digest
from harvest.rollout.health.monitor import restarts_after_set_aside
from harvest.rollout.runner import RolloutRequest, Runner
from harvest.scoring import Runs, scored_in_all
from ledger.calls import read_cut_off
from ledger.comparisons import ArmComparison
from ledger.judgings import read_judge_summary
from ledger.records import Fault, SealOpening, SuiteOpening, now

__all__ = ["CompareOptions", "compare"]


@restarts_after_set_aside
def compare(session: Session, options: CompareOptions) -> ArmComparison:
    """Run every arm, and record their scores and differences. Asking for the same arms again resumes."""
    config, ledger, campaign, began = session.config, session.ledger, session.campaign, now()
    plan = plan_comparison(session.folder, config, campaign, ledger, session.workspace, options)
    arms, tasks, repeats = plan.arms, plan.tasks, plan.repeats
    with ExitStack() as opened:
        # A wrong name, key or price shows here, before an opening is recorded.
        runners = _open_runners(session, arms, opened)
        purpose = (
            f"compare {digest(sorted(arm.factors for arm in arms), repeats, [task.id for task in tasks])}"
        )
        kind = SealOpening if plan.source == "sealed" else SuiteOpening
        opening = record_opening(ledger, campaign.id, session.split.seal, purpose, tasks, kind)
        note(f"{len(arms)} arms, each {counted(repeats, 'run')} of {len(tasks)} {plan.source} tasks.")
        wanted = [_requests_of(*each, plan, session) for each in zip(arms, runners, strict=True)]
        found = run_interleaved(wanted, tasks, repeats, "comparison", config.rollouts.workers)
        runs = [_collect(*each, tasks, began) for each in zip(arms, wanted, found, strict=True)]
    if not (shared := scored_in_all([arm.by_task for arm in runs])):
        raise OutageError("No task could be run in every arm. See records.faults, fix the cause, run again.")
    runs = [replace(arm, by_task=[arm.by_task[index] for index in shared]) for arm in runs]
    cut_off = read_cut_off(ledger)
    result = ArmComparison(
        campaign=campaign.id,
        source=plan.source,
        opening=opening.id if plan.source == "sealed" else 0,
        earlier_openings=count_earlier_openings(ledger, opening),
        tasks=len(shared),
        domains=len(set(runs[0].domains)),
        repeats=repeats,
        tasks_left_out=len(tasks) - len(shared),
        seen_tasks=plan.seen_tasks,
        allowed=plan.allowed,
        rows=tuple(score_arm(number, arm, cut_off) for number, arm in enumerate(runs, 1)),
        differences=pair_arms(runs),
        judged=read_judge_summary(ledger, campaign),
    )
    ledger.add(result)
    return result


def _open_runners(session: Session, arms: Sequence[Arm], opened: ExitStack) -> list[Runner]:
    """Return each arm's runner, which arms with the same backbone and step limit share."""
    configs = {(arm.backbone, arm.max_steps): arm.apply_to(session.config) for arm in arms}
    runners = {key: opened.enter_context(session.open_runner(config)) for key, config in configs.items()}
    if len(setups := {runner.setup for runner in runners.values()}) > 1:
        raise OutageError(
            f"The set-up changed between arms: {' and '.join(sorted(setups))}. "
            "Run the same command again, so that every arm uses the current one."
        )
    for runner in runners.values():
        if runner.epoch.setting != session.runner.epoch.setting:
            runner.reference = session.runner
    return [runners[arm.backbone, arm.max_steps] for arm in arms]


def _requests_of(arm: Arm, runner: Runner, plan: ComparisonPlan, session: Session) -> ArmRequests:
    """Ask for an arm's runs. Only those that `test` would make too are stored under its split."""
    config, stop, version = session.config, session.history().stop, arm.harness.version
    tested = (session.campaign.seed, stop.selected) if stop and plan.source == "sealed" else ()
    same_settings = (arm.backbone, arm.max_steps) == (config.backbone.model, config.environment.max_steps)
    test_repeats = config.search.repeats if same_settings and version in tested else 0

    def request(task: Task, repeat: int) -> RolloutRequest:
        return RolloutRequest(version, task, "test" if repeat < test_repeats else "compare", repeat, "test")

    return ArmRequests(runner, request)


def _collect(arm: Arm, wanted: ArmRequests, found: Runs, tasks: Sequence[Task], began: datetime) -> ArmRuns:
    """Count an arm's reused runs and faults, and add those on which the judge abstained."""
    runner, slots = (
        wanted.runner,
        [(t, n) for t, runs in zip(tasks, found, strict=True) for n in range(len(runs))],
    )
    # What a judge makes of a run depends on the arm, so an abstention is not left out as a fault is.
    by_task = [
        list(
            filter(None, (run or runner.find_unjudged(wanted.request(task, n)) for n, run in enumerate(runs)))
        )
        for task, runs in zip(tasks, found, strict=True)
    ]
    scored = {run.id: run for runs in by_task for run in runs}
    if unjudged := sum(run.awaits_judge for run in scored.values()):
        note(f"  {arm.harness.name} on {arm.backbone}: {unjudged} runs have no verdict, and count as 0.")
    keys = runner.rollout_keys([wanted.request(*slot) for slot in slots])
    faults = runner.ledger.read(Fault, rollout=[key.id for key in keys])
    return ArmRuns(
        arm,
        by_task,
        reused=sum(run.recorded_at < began for run in scored.values()),
        faults=sum(fault.recorded_at > began or fault.rollout in scored for fault in faults),
        unresolved=sum(run is None for runs in found for run in runs),
    )
