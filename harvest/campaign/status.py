"""`status`: summarises the last campaign and its spending, from a snapshot, so it works during a run."""

from pathlib import Path

from harvest.budget import rollouts_used
from harvest.config import STATE_FOLDER
from harvest.errors import InputError
from harvest.formatting import counted, duration, format_dollars
from harvest.gates.wording import explain_decision
from harvest_core.records import FrozenModel
from ledger.branches import BranchCounts, count_branches
from ledger.breakages import Breakage, read_set_aside
from ledger.calls import Cap, RoleCost, WallTime, read_costs, read_seconds, total_dollars
from ledger.corrections import SealedCorrections, read_corrections, read_sealed_corrections
from ledger.history import Attempt, read_history
from ledger.judgings import JudgeSummary, read_judge_summary
from ledger.reader import SNAPSHOT, LedgerReader, open_snapshot
from ledger.records import CampaignRecord, Fault, Rollout, RunCounts, SealedResult, Stop
from ledger.replays import ReplaySavings, count_crashed, count_live, read_savings
from ledger.throughput import Throughput, read_throughput


class Spending(FrozenModel):
    dollars: float | None = 0.0
    """None when a price is unknown."""
    rollouts: int = 0
    """The live episodes, including the tries that met a fault."""
    hours: float = 0.0
    cap_reached: Cap | None = None
    """The cap that ended the last command, while the search can still go on."""
    costs: tuple[RoleCost, ...] = ()
    saved: ReplaySavings = ReplaySavings()


def read_spending(reader: LedgerReader, campaign: int) -> Spending:
    costs, last_command = read_costs(reader, campaign), reader.last(WallTime, campaign=campaign)
    return Spending(
        dollars=total_dollars(costs),
        rollouts=rollouts_used(reader, campaign),
        hours=read_seconds(reader, campaign) / 3600,
        cap_reached=last_command.cap if last_command and not reader.count(Stop, campaign=campaign) else None,
        costs=costs,
        saved=read_savings(reader, campaign),
    )


def spending_text(spending: Spending) -> str:
    lines = [f"Spent: {format_dollars(spending.dollars)} in {duration(spending.hours * 3600)}."]
    lines += [
        f"  {cost.role} ({cost.model}): {cost.calls:,} calls, {cost.input_tokens:,} tokens in, "
        f"{cost.output_tokens:,} out, {format_dollars(cost.dollars)}"
        for cost in spending.costs
        if cost.dollars != 0
    ]
    if spending.saved != ReplaySavings():
        lines.append(savings_text(spending.saved))
    if spending.cap_reached:
        lines.append(f"A cap was reached. To go on, raise [budget] {spending.cap_reached} and run again.")
    return "\n".join(lines)


def throughput_text(throughput: Throughput) -> str:
    text = f"Lately: {throughput.requests_per_second:.3g} requests a second"
    text += f" from {throughput.episodes_at_once:.1f} episodes at once"
    if throughput.limited_by is None:
        return f"{text}."
    waiting = f"{throughput.requests_at_once:.1f} of them waiting for the model"
    return f"{text}, {waiting}. The {throughput.limited_by} is the limit."


def savings_text(saved: ReplaySavings) -> str:
    return f"Saved by replay: {counted(saved.rollouts, 'episode')} and {format_dollars(saved.dollars)}."


class RoundStatus(FrozenModel):
    round: int
    harness: str
    search: float
    validation: float
    runs: RunCounts | None = None


class AttemptStatus(FrozenModel):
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
    runs: RunCounts | None = None
    explanation: str = ""
    """The decision and its rule, in plain words."""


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
    seen_tasks: int = 0
    runs: RunCounts | None = None
    judged: JudgeSummary | None = None
    corrections: SealedCorrections | None = None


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
    crashed: int = 0
    """The rollouts in which the harness crashed or hung. A replay of such a run does not count again."""
    live_rollouts: int = 0
    """The episodes that touched an environment. The other rollouts are replays."""
    branches: BranchCounts = BranchCounts()
    faults: int = 0
    set_aside: int = 0
    """The runs that count in no score, as the set-up was broken."""
    breakages: tuple[str, ...] = ()
    """What showed each time that it was."""
    corrections: int = 0
    """Those that people have made and not taken back."""
    broken_tasks: int = 0
    """The search tasks marked as broken. They are no evidence, and still count in every score."""
    spending: Spending = Spending()
    throughput: Throughput | None = None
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
    judged, corrections = read_judge_summary(reader, campaign), read_corrections(reader)
    return Status(
        campaign=campaign.id,
        backbone=campaign.backbone,
        seed=campaign.seed,
        harness=history.incumbent,
        stop_reason=history.stop.reason if history.stop else "budget" if spending.cap_reached else None,
        spending=spending,
        throughput=read_throughput(reader, campaign.id),
        rollouts=reader.count(Rollout, campaign=campaign.id),
        crashed=count_crashed(reader, campaign.id),
        live_rollouts=count_live(reader, campaign.id),
        branches=count_branches(reader, campaign.id),
        faults=reader.count(Fault, campaign=campaign.id),
        set_aside=len(read_set_aside(reader, campaign=campaign.id)),
        breakages=tuple(each.cause for each in reader.read(Breakage, campaign=campaign.id)),
        corrections=len(corrections.standing),
        broken_tasks=len(corrections.subjects("broken")),
        rounds=tuple(
            RoundStatus(
                round=r.number, harness=r.harness, search=r.search, validation=r.validation, runs=r.runs
            )
            for r in history.rounds
        ),
        attempts=tuple(map(_attempt_status, history.attempts)),
        test=_sealed_status(reader, history.result, judged) if history.result else None,
        judged=judged,
    )


def _attempt_status(attempt: Attempt) -> AttemptStatus:
    known = vars(attempt.plan) | (vars(attempt.decision) if attempt.decision else {})
    known["explanation"] = explain_decision(attempt)
    return AttemptStatus.model_validate({name: known.get(name) for name in AttemptStatus.model_fields})


def _sealed_status(reader: LedgerReader, result: SealedResult, judged: JudgeSummary | None) -> SealedStatus:
    figures = result.model_dump(include=set(SealedStatus.model_fields))
    corrections = read_sealed_corrections(reader, result.campaign)
    return SealedStatus(**figures, interval=(result.low, result.high), judged=judged, corrections=corrections)
