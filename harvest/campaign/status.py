"""`status`: summarises the last campaign. It reads the ledger's snapshot, so it works during a run."""

from pathlib import Path

from harvest.campaign.spending import Spending, read_spending
from harvest.config import STATE_FOLDER
from harvest.errors import InputError
from harvest_core.records import FrozenModel
from ledger.history import Attempt, History, read_history
from ledger.judgings import JudgeSummary, read_judge_summary
from ledger.reader import SNAPSHOT, LedgerReader, open_snapshot
from ledger.records import CampaignRecord, Fault, Rollout


class RoundStatus(FrozenModel):
    """A round's harness and its mean scores."""

    round: int
    harness: str
    search: float
    validation: float


class AttemptStatus(FrozenModel):
    """An attempt's decision, with its measured changes."""

    attempt: int
    round: int
    title: str
    decision: str | None
    reason: str | None
    search_change: float | None
    validation_change: float | None
    stage: str | None = None
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    steps_change: float | None = None
    cost_change: float | None = None


class SealedStatus(FrozenModel):
    """The result of the sealed test."""

    seed: float
    selected: float
    gain: float
    interval: tuple[float, float]
    tasks: int
    domains: int
    earlier_openings: int
    unresolved: int
    judged: JudgeSummary | None = None


class Status(FrozenModel):
    """The state of a campaign: its best harness, rounds, attempts, spending and test result."""

    campaign: int | None = None
    """None before the first `run`."""
    backbone: str | None = None
    seed: str | None = None
    harness: str | None = None
    """The best version so far."""
    stop_reason: str | None = None
    rollouts: int = 0
    faults: int = 0
    spending: Spending = Spending()
    rounds: tuple[RoundStatus, ...] = ()
    attempts: tuple[AttemptStatus, ...] = ()
    test: SealedStatus | None = None
    judged: JudgeSummary | None = None

    @property
    def promoted(self) -> bool:
        return self.harness != self.seed


def open_ledger(folder: Path) -> LedgerReader:
    """Open a campaign's ledger for reading. Raises InputError if it has none."""
    if not (folder / STATE_FOLDER / SNAPSHOT).is_file():
        raise InputError(
            f"There is no ledger in {folder}. Pass -C DIR, or start a campaign with `harvest run`."
        )
    return open_snapshot(folder / STATE_FOLDER)


def read_status(reader: LedgerReader) -> Status:
    if (campaign := reader.last(CampaignRecord)) is None:
        return Status()
    history, spending = read_history(reader, campaign), read_spending(reader, campaign.id)
    judged = read_judge_summary(reader, campaign)
    return Status(
        campaign=campaign.id,
        backbone=campaign.backbone,
        seed=campaign.seed,
        harness=history.incumbent,
        stop_reason=history.stop.reason if history.stop else "budget" if spending.cap_reached else None,
        spending=spending,
        rollouts=reader.count(Rollout, campaign=campaign.id),
        faults=reader.count(Fault, campaign=campaign.id),
        rounds=tuple(
            RoundStatus(round=r.number, harness=r.harness, search=r.search, validation=r.validation)
            for r in history.rounds
        ),
        attempts=tuple(map(_attempt_status, history.attempts)),
        test=_sealed_status(history, judged),
        judged=judged,
    )


def _attempt_status(attempt: Attempt) -> AttemptStatus:
    plan, decision = attempt.plan, attempt.decision
    measures = {"stage", "estimate", "low", "high", "steps_change", "cost_change"}
    return AttemptStatus(
        attempt=plan.attempt,
        round=plan.round,
        title=plan.title,
        decision=decision.decision if decision else None,
        reason=decision.reason if decision else None,
        search_change=decision.search_change if decision else None,
        validation_change=decision.validation_change if decision else None,
        **(decision.model_dump(include=measures) if decision else {}),
    )


def _sealed_status(history: History, judged: JudgeSummary | None) -> SealedStatus | None:
    if (result := history.result) is None:
        return None
    return SealedStatus(
        **result.model_dump(include=set(SealedStatus.model_fields)),
        interval=(result.low, result.high),
        judged=judged,
    )
