"""`compare`: scores backbones, harnesses and step limits against each other, on unseen tasks."""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from harvest.campaign.compare.arms import Arm, HarnessFinder, require_allowed_differences
from harvest.campaign.compare.scores import ArmRuns, pair_arms, score_arm
from harvest.campaign.sealed import count_earlier_openings, record_opening
from harvest.campaign.session import Session
from harvest.campaign.tasks import OpenTasks, load_tasks
from harvest.config import Config
from harvest.errors import InputError, OutageError
from harvest.progress import note
from harvest.records import Task, digest
from harvest.rollout.runner import RolloutRequest, Runner
from harvest.scoring import scored_in_all
from ledger.comparisons import ArmComparison
from ledger.history import History
from ledger.judgings import read_judge_summary
from ledger.reader import LedgerReader
from ledger.records import Fault, Rollout, Stop, now
from splits import open_seal, read_suite

STOP_REASON = "compared"


@dataclass(frozen=True)
class CompareOptions:
    """The arms and tasks to compare. What is left empty is taken from the campaign."""

    backbones: Sequence[str] = ()
    harnesses: Sequence[str] = ()
    max_steps: Sequence[int] = ()
    repeats: int | None = None
    suite: Path | None = None
    allowed: Sequence[str] = ()


def compare(session: Session, options: CompareOptions) -> ArmComparison:
    """Run every arm, and record their scores and differences. Asking for the same arms again resumes."""
    config, ledger, campaign = session.config, session.ledger, session.campaign
    if options.suite:
        tasks = _suite_tasks(config, options.suite, session.tasks)
    else:
        _require_no_search_under_way(ledger, session.history())
        tasks = load_tasks(config, open_seal(session.folder / config.tasks.split))
    finder = HarnessFinder(session.folder, config, campaign, ledger, session.workspace, tasks)
    harnesses, repeats = finder.find_all(options.harnesses), options.repeats or config.search.repeats
    allowed = require_allowed_differences(harnesses, options.allowed)
    arms = [
        Arm(backbone, harness, steps)
        for backbone in dict.fromkeys(options.backbones or [config.backbone.model])
        for steps in dict.fromkeys(options.max_steps or [config.environment.max_steps])
        for harness in harnesses
    ]
    if len(arms) < 2:
        raise InputError("A comparison needs two arms. Give another --backbone, --harness or --max-steps.")
    for spec in {arm.backbone for arm in arms}:  # a wrong name, key or price shows before the seal is opened
        session.models.client(spec).model.fingerprint()

    if options.suite is None and session.history().stop is None:
        ledger.add(Stop(campaign=campaign.id, reason=STOP_REASON, selected=campaign.seed))
        note("Opening the seal ends this campaign. `harvest run --new` begins a search.")
    purpose = f"compare {digest(sorted(arm.factors for arm in arms), repeats, [task.id for task in tasks])}"
    opening = record_opening(ledger, campaign.id, session.split.seal, purpose, tasks)
    note(f"{len(arms)} arms, each {repeats} runs of {len(tasks)} tasks.")
    runs: list[ArmRuns] = []
    with closing(_runner_for_each(arms, lambda arm: session.open_runner(arm.apply_to(config)))) as runners:
        for arm, runner in runners:
            runs.append(_run_arm(runner, ledger, arm, tasks, repeats, f"arm {len(runs) + 1}"))
    if not (shared := scored_in_all([arm.by_task for arm in runs])):
        raise OutageError("No task could be run in every arm. See records.faults, fix the cause, run again.")
    runs = [replace(arm, by_task=[arm.by_task[index] for index in shared]) for arm in runs]
    result = ArmComparison(
        campaign=campaign.id,
        opening=opening.id,
        earlier_openings=count_earlier_openings(ledger, opening),
        tasks=len(shared),
        domains=len(set(runs[0].domains)),
        repeats=repeats,
        tasks_left_out=len(tasks) - len(shared),
        allowed=allowed,
        rows=tuple(score_arm(number, arm) for number, arm in enumerate(runs, 1)),
        differences=pair_arms(runs),
        judged=read_judge_summary(ledger, campaign),
    )
    ledger.add(result)
    return result


def _require_no_search_under_way(ledger: LedgerReader, history: History) -> None:
    begun = history.attempts or ledger.count(Rollout, campaign=history.campaign.id, split="search")
    if history.stop is None and begun:
        raise InputError(
            "The seal opens only once the search has stopped. Finish it with `harvest run`, "
            "or compare on other tasks with --suite."
        )


def _suite_tasks(config: Config, suite: Path, searched: OpenTasks) -> tuple[Task, ...]:
    """Load the tasks of a suite file, refusing any that the search has seen."""
    tasks, seen = load_tasks(config, read_suite(suite)), {task.id for task in searched.all}
    if shared := [task.id for task in tasks if task.id in seen]:
        raise InputError(
            f"{suite} holds {len(shared)} of this campaign's search and validation tasks, such as "
            f"{shared[0]}, which would flatter what was selected on them. Take them out."
        )
    return tasks


def _runner_for_each(
    arms: Sequence[Arm], open_runner: Callable[[Arm], AbstractContextManager[Runner]]
) -> Generator[tuple[Arm, Runner], None, None]:
    """Yield each arm with an open runner, which arms with the same backbone and step limit share."""
    setups: set[str] = set()
    for _, group in groupby(arms, lambda arm: (arm.backbone, arm.max_steps)):
        alike = list(group)
        with open_runner(alike[0]) as runner:
            setups.add(runner.setup)
            if len(setups) > 1:
                raise OutageError(
                    f"The set-up changed between arms: {' and '.join(sorted(setups))}. "
                    "Run the same command again, so that every arm uses the current one."
                )
            yield from ((arm, runner) for arm in alike)


def _run_arm(
    runner: Runner, ledger: LedgerReader, arm: Arm, tasks: Sequence[Task], repeats: int, label: str
) -> ArmRuns:
    began, earlier_faults = now(), ledger.count(Fault)
    requests = [
        RolloutRequest(arm.harness.version, t, "test", n, "test") for t in tasks for n in range(repeats)
    ]
    rollouts = runner.run(requests, label)
    # What a judge makes of a run depends on the arm, so an abstention is not left out as a fault is.
    runs = [run or runner.find_unjudged(request) for run, request in zip(rollouts, requests, strict=True)]
    if unjudged := rollouts.count(None) - runs.count(None):
        note(f"  The judge abstained on {unjudged} runs of {label}, which count as 0.")
    scored = {run.id for run in runs if run}
    faults = ledger.read(Fault)
    return ArmRuns(
        arm,
        [[run for run in runs[start : start + repeats] if run] for start in range(0, len(runs), repeats)],
        reused=sum(run.recorded_at < began for run in runs if run),
        faults=sum(n >= earlier_faults or fault.rollout in scored for n, fault in enumerate(faults)),
        unresolved=rollouts.count(None),
    )
