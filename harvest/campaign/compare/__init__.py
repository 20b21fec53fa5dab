"""Backbones, harnesses and step budgets against each other, on tasks that the search never saw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from harvest.campaign.compare.arms import Arm, find_harnesses, require_allowed_differences
from harvest.campaign.compare.scores import ArmRuns, pair_arms, score_arm
from harvest.campaign.sealed import count_earlier, record_opening
from harvest.campaign.session import Session, load_tasks
from harvest.errors import InputError, OutageError
from harvest.records import Task, digest
from harvest.rollout.assembly import open_runner
from harvest.rollout.runner import RolloutRequest, Runner
from ledger.comparisons import ArmComparison
from ledger.judgings import read_judge_summary
from ledger.records import Fault, Rollout, SealOpening, Stop, now
from splits import open_seal, read_suite

STOP_REASON = "compared"


@dataclass(frozen=True)
class CompareOptions:
    """What is left empty is taken from the campaign."""

    backbones: Sequence[str] = ()
    harnesses: Sequence[str] = ()
    max_steps: Sequence[int] = ()
    repeats: int | None = None
    suite: Path | None = None
    allowed: Sequence[str] = ()


def compare(session: Session, wanted: CompareOptions) -> ArmComparison:
    """Asking for the same arms again resumes, and is not another opening."""
    config, ledger = session.config, session.ledger
    tasks, repeats = _tasks(session, wanted.suite), wanted.repeats or config.search.repeats
    contenders = find_harnesses(session, wanted.harnesses, tasks)
    allowed = require_allowed_differences(contenders, wanted.allowed)
    arms = [
        Arm(backbone, contender, steps)
        for backbone in dict.fromkeys(wanted.backbones or [config.backbone.model])
        for steps in dict.fromkeys(wanted.max_steps or [config.environment.max_steps])
        for contender in contenders
    ]
    if len(arms) < 2:
        raise InputError("A comparison needs two arms. Give another --backbone, --harness or --max-steps.")
    # A wrong name or a missing key or price shows here, before the seal is opened for nothing.
    served = {spec: session.models.client(spec).model.fingerprint() for spec in {a.backbone for a in arms}}

    purpose = f"compare {digest(sorted(arm.factors for arm in arms), repeats, [task.id for task in tasks])}"
    opening = ledger.last(SealOpening, campaign=session.campaign.id, purpose=purpose)
    if wanted.suite is None and session.history().stop is None:
        ledger.add(Stop(campaign=session.campaign.id, reason=STOP_REASON, selected=session.campaign.seed))
        session.progress.note("Opening the seal ends this campaign. `harvest run --new` begins a search.")
    opening = opening or record_opening(session, purpose, tasks)
    session.progress.note(f"{len(arms)} arms, each {repeats} runs of {len(tasks)} tasks.")
    ran = _on_shared_tasks(_run_arms(session, arms, tasks, repeats, served))
    result = ArmComparison(
        campaign=session.campaign.id,
        opening=opening.id,
        earlier_openings=count_earlier(session, opening),
        tasks=len(ran[0].by_task),
        domains=len(set(ran[0].domains)),
        repeats=repeats,
        tasks_left_out=len(tasks) - len(ran[0].by_task),
        allowed=allowed,
        rows=tuple(score_arm(number, arm) for number, arm in enumerate(ran, 1)),
        differences=pair_arms(ran),
        judged=read_judge_summary(ledger, session.campaign),
    )
    ledger.add(result)
    return result


def _tasks(session: Session, suite: Path | None) -> tuple[Task, ...]:
    if suite is None:
        history = session.history()
        begun = history.attempts or session.ledger.count(
            Rollout, campaign=history.campaign.id, split="search"
        )
        if history.stop is None and begun:
            raise InputError(
                "The seal opens only once the search has stopped. Finish it with `harvest run`, "
                "or compare on other tasks with --suite."
            )
        return load_tasks(session.config, open_seal(session.folder / session.config.tasks.split))
    tasks = load_tasks(session.config, read_suite(suite))
    searched = {task.id for task in (*session.search, *session.validation)}
    if shared := [task.id for task in tasks if task.id in searched]:
        raise InputError(
            f"{suite} holds {len(shared)} of this campaign's search and validation tasks, such as "
            f"{shared[0]}, which would flatter what was selected on them. Take them out."
        )
    return tasks


def _run_arms(
    session: Session, arms: Sequence[Arm], tasks: Sequence[Task], repeats: int, served: dict[str, str]
) -> list[ArmRuns]:
    ran: list[ArmRuns] = []
    environments: set[str] = set()
    for _, group in groupby(arms, lambda arm: (arm.backbone, arm.max_steps)):
        alike = list(group)
        settings = alike[0].settings(session.config)
        with open_runner(
            settings, session.models, session.ledger, session.state, session.workspace, session.progress
        ) as runner:
            environments.add(runner.conditions.setup)
            if len(environments) > 1:
                raise OutageError(
                    f"What is served changed between arms: {' and '.join(sorted(environments))}. "
                    "Run the same command again, and every arm will meet the present one."
                )
            for arm in alike:
                ran.append(_run_arm(session, runner, arm, tasks, repeats, f"arm {len(ran) + 1}"))
    return ran


def _run_arm(
    session: Session, runner: Runner, arm: Arm, tasks: Sequence[Task], repeats: int, label: str
) -> ArmRuns:
    began, earlier_faults = now(), session.ledger.count(Fault)
    requests = [
        RolloutRequest(arm.harness.version, t, "test", n, "test") for t in tasks for n in range(repeats)
    ]
    rollouts = runner.run(requests, label)
    # What a judge makes of a run depends on the arm, so an abstention is not left out as a fault is.
    runs = [run or runner.find_unjudged(request) for run, request in zip(rollouts, requests, strict=True)]
    if unjudged := rollouts.count(None) - runs.count(None):
        session.progress.note(f"  The judge abstained on {unjudged} runs of {label}, which count as 0.")
    scored = {run.id for run in runs if run}
    faults = session.ledger.read(Fault)
    return ArmRuns(
        arm,
        [[run for run in runs[start : start + repeats] if run] for start in range(0, len(runs), repeats)],
        reused=sum(run.recorded_at < began for run in runs if run),
        faults=sum(n >= earlier_faults or fault.rollout in scored for n, fault in enumerate(faults)),
        unresolved=rollouts.count(None),
    )


def _on_shared_tasks(ran: Sequence[ArmRuns]) -> list[ArmRuns]:
    """A fault is no arm's doing, so a task that one arm could not run counts in none."""
    kept = [index for index in range(len(ran[0].by_task)) if all(arm.by_task[index] for arm in ran)]
    if not kept:
        raise OutageError("No task could be run in every arm. See records.faults, fix the cause, run again.")
    return [replace(arm, by_task=[arm.by_task[index] for index in kept]) for arm in ran]
