"""The sealed test: the seed harness against the selected one, on tasks that the search never saw."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from harvest.campaign.session import Session, load_tasks
from harvest.errors import InputError, OutageError
from harvest.gates.trial import paired_means
from harvest.records import Task
from harvest.stats import Estimate, cluster_mean
from ledger.records import SealedResult, SealOpening
from splits import open_seal

PURPOSE = "test"


@dataclass(frozen=True)
class Gain:
    seed: float
    selected: float
    change: Estimate
    unresolved: int


def run_sealed_test(session: Session) -> SealedResult:
    """Asking again is not another opening. It gives the same result, once no fault is left to retry."""
    history = session.history()
    if history.result is not None and not history.result.unresolved:
        return history.result
    if history.stop is None:
        raise InputError(
            "The seal opens only once the search has stopped. Finish it with `harvest run`, "
            "or end it with `harvest run --stop`."
        )
    tasks = load_tasks(session.config, open_seal(session.folder / session.config.tasks.split))
    opening = session.ledger.last(SealOpening, campaign=session.campaign.id, purpose=PURPOSE)
    opening = opening or record_opening(session, PURPOSE, tasks)
    gain = measure_gain(session, history.stop.selected, tasks)
    result = SealedResult(
        campaign=session.campaign.id,
        opening=opening.id,
        earlier_openings=count_earlier(session, opening),
        tasks=len(tasks),
        domains=len({task.domain for task in tasks}),
        unresolved=gain.unresolved,
        seed=gain.seed,
        selected=gain.selected,
        gain=gain.change.value,
        low=gain.change.low,
        high=gain.change.high,
    )
    session.ledger.add(result)
    return result


def record_opening(session: Session, purpose: str, tasks: Sequence[Task]) -> SealOpening:
    opening = SealOpening(
        id=session.ledger.count(SealOpening) + 1,
        campaign=session.campaign.id,
        commitment=session.split.seal.commitment,
        purpose=purpose,
        tasks=tuple(task.id for task in tasks),
    )
    session.ledger.add(opening)
    return opening


def count_earlier(session: Session, opening: SealOpening) -> int:
    """Openings that showed any of the same tasks, as sealing them again does not make them unseen."""
    earlier = [other for other in session.ledger.read(SealOpening) if other.id < opening.id]
    return sum(not set(other.tasks).isdisjoint(opening.tasks) for other in earlier)


def measure_gain(session: Session, selected: str, tasks: Sequence[Task]) -> Gain:
    """The interval resamples domains. Faults count against the selected harness, as they do in a gate."""
    seed = session.campaign.seed
    scores = {
        harness: [
            [r.score if r else None for r in runs] for runs in session.runs(harness, tasks, "test", label)
        ]
        for harness, label in {selected: "test, selected harness", seed: "test, seed harness"}.items()
    }
    unresolved = sum(runs.count(None) for arm in scores.values() for runs in arm)
    if unresolved == len(scores) * len(tasks) * session.config.search.repeats:
        raise OutageError("No test task could be run. See records.faults, fix the cause and run again.")
    before, after = zip(*map(paired_means, scores[seed], scores[selected]), strict=True)
    after = before if selected == seed else after
    changes = [new - old for old, new in zip(before, after, strict=True)]
    return Gain(
        fmean(before), fmean(after), cluster_mean(changes, [task.domain for task in tasks]), unresolved
    )
