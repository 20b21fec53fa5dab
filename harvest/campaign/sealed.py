"""`test`: measures the selected harness against the seed, on sealed tasks that the search never saw."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from statistics import fmean

from harvest.campaign.session import Session
from harvest.campaign.tasks import load_tasks
from harvest.errors import InputError, OutageError
from harvest.models.trained import trained_tasks
from harvest.progress import note
from harvest.records import Task
from harvest.rollout.health.monitor import restarts_after_set_aside
from harvest.scoring import Runs, paired_means, scores_of
from harvest.stats import Estimate, bounded_interval
from ledger.breakages import count_withdrawn_results
from ledger.calls import count_runs
from ledger.reader import LedgerReader
from ledger.records import PaidRollout, SealedResult, SealOpening, SuiteOpening
from ledger.writer import Ledger
from splits import Seal, open_seal

PURPOSE = "test"


@dataclass(frozen=True)
class Gain:
    """The mean scores of the seed and the selected harness, and their paired difference."""

    seed: float
    selected: float
    change: Estimate
    unresolved: int


@restarts_after_set_aside
def run_sealed_test(session: Session) -> SealedResult:
    """Open the seal, run both harnesses and record the gain. Asking again only retries faults."""
    history = session.history()
    if history.result is not None and not history.result.unresolved:
        return history.result
    if history.stop is None:
        raise InputError(
            "The seal opens only once the search has stopped. Finish it with `harvest run`, "
            "or end it with `harvest run --stop`."
        )
    tasks = load_tasks(session.config, open_seal(session.folder / session.config.tasks.split))
    trained = trained_tasks(session.config.backbone.specs, session.folder)
    tasks, learned = without_trained_tasks(tasks, trained)
    tasks, seen = without_seen_tasks(session.ledger, tasks)
    opening = record_opening(session.ledger, session.campaign.id, session.split.seal, PURPOSE, tasks)
    harnesses = session.campaign.seed, history.stop.selected
    seed, selected = session.run_interleaved(harnesses, tasks, "test", "sealed test")
    gain, arms = measure_gain(seed, selected, tasks), [seed] if seed == selected else [seed, selected]
    withdrawn = count_withdrawn_results(session.ledger, session.campaign.id)
    result = SealedResult(
        campaign=session.campaign.id,
        opening=opening.id,
        earlier_openings=count_earlier_openings(session.ledger, opening) + withdrawn,
        tasks=len(tasks),
        domains=len({task.domain for task in tasks}),
        unresolved=gain.unresolved,
        seen_tasks=seen + learned,
        seed=gain.seed,
        selected=gain.selected,
        gain=gain.change.value,
        low=gain.change.low,
        high=gain.change.high,
        runs=count_runs(session.ledger, (run for arm in arms for task in arm for run in task)),
    )
    session.ledger.add(result)
    return result


def without_seen_tasks(ledger: LedgerReader, tasks: Sequence[Task]) -> tuple[tuple[Task, ...], int]:
    """Leave out the tasks that any campaign of the ledger searched or validated on, and count them."""
    runs = ledger.read(PaidRollout, task_id=[task.id for task in tasks], split=["search", "validation"])
    if seen := {run.task_id for run in runs}:
        note(f"Left out, as an earlier campaign searched or validated on them: {', '.join(sorted(seen))}.")
    if len(seen) == len(tasks):
        raise InputError(
            "Every sealed task was a search or validation task under an earlier split, so none can measure "
            "a gain. Seal tasks that this ledger has never run, or use `harvest compare --suite`."
        )
    return tuple(task for task in tasks if task.id not in seen), len(seen)


def without_trained_tasks(tasks: Sequence[Task], trained: Set[str]) -> tuple[tuple[Task, ...], int]:
    """Leave out the tasks that a backbone was trained on, and count them."""
    if seen := sorted(task.id for task in tasks if task.id in trained):
        note(f"Left out, as a backbone was trained on them: {', '.join(seen)}.")
    if len(seen) == len(tasks):
        raise InputError(
            "A backbone was trained on every one of these tasks, so none can measure it. "
            "Give it other tasks, as with `harvest compare --suite`."
        )
    return tuple(task for task in tasks if task.id not in trained), len(seen)


def record_opening(
    ledger: Ledger,
    campaign: int,
    seal: Seal,
    purpose: str,
    tasks: Sequence[Task],
    kind: type[SealOpening] = SealOpening,
) -> SealOpening:
    """Record that the campaign shows scores on these tasks for this purpose, unless it already has."""
    if (opening := ledger.last(kind, campaign=campaign, purpose=purpose)) is None:
        number, ids = ledger.count(kind) + 1, tuple(task.id for task in tasks)
        opening = kind(id=number, campaign=campaign, commitment=seal.commitment, purpose=purpose, tasks=ids)
        ledger.add(opening)
    return opening


def count_earlier_openings(ledger: LedgerReader, opening: SealOpening) -> int:
    """Count the earlier openings that showed any of the same tasks, under this seal, another or none."""
    others = [*ledger.read(SealOpening), *ledger.read(SuiteOpening)]
    earlier = [other for other in others if other.recorded_at < opening.recorded_at]
    return sum(not set(other.tasks).isdisjoint(opening.tasks) for other in earlier)


def measure_gain(seed: Runs, selected: Runs, tasks: Sequence[Task]) -> Gain:
    """Compare two harnesses' runs. The selected one is the candidate; the interval resamples domains."""
    same = seed == selected  # the search selected the seed
    runs = [run for task in (seed if same else [*seed, *selected]) for run in task]
    if not any(runs):
        raise OutageError("No test task could be run. See records.faults, fix the cause and run again.")
    before, after = zip(*map(paired_means, map(scores_of, seed), map(scores_of, selected)), strict=True)
    after = before if same else after
    changes = [new - old for old, new in zip(before, after, strict=True)]
    low, high = (0, 0) if same else bounded_interval(changes, [task.domain for task in tasks], 0.05, floor=-1)
    return Gain(fmean(before), fmean(after), Estimate(fmean(changes), low, high), runs.count(None))
