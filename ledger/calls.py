"""Model calls, stored replies, and what a campaign has spent."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from harvest_core.old_names import keep_old_names
from harvest_core.records import FrozenModel
from ledger.reader import LedgerReader
from ledger.records import Record, Rollout, RunCounts

FinishReason = Literal["complete", "cut_off", "refused"]
Cap = Literal["dollars", "rollouts", "hours"]


class Tokens(FrozenModel):
    input: int = 0
    """All of the input, cached or not."""
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class CallTags(FrozenModel):
    """Who made a model call, and for what."""

    role: str
    attempt: int | None = None
    rollout: str | None = None
    question: str | None = None
    """A digest of what a role asked. Its replies are stored under it."""


class Reservation(CallTags, Record):
    """The most that a call can cost, written before it is sent. It counts until its ModelCall is written."""

    table = "holds"
    id: str
    campaign: int
    model: str
    dollars: float | None
    """None when the price is unknown."""


class ModelCall(Reservation):
    """One request to a model, with its reply or its error."""

    table = "calls"
    tokens: Tokens = Tokens()
    confirmed: bool = True
    """False if the provider never said what it used, so that `dollars` is the most it can have cost."""
    seconds: float
    ending: FinishReason | None = None
    reply: str | None = None
    error: str | None = None


class WallTime(Record):
    """A stretch of time in which a command worked on the campaign."""

    table = "shifts"
    campaign: int
    seconds: float
    cap: Cap | None = None
    """The cap that ended it."""


@dataclass(frozen=True)
class RoleCost:
    role: str
    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    dollars: float | None


def read_costs(reader: LedgerReader, campaign: int) -> tuple[RoleCost, ...]:
    table = reader.query(
        "SELECT role, model, sum(calls)::BIGINT, sum(input_tokens)::BIGINT, sum(output_tokens)::BIGINT, "
        "CASE WHEN count(dollars) = count(*) THEN sum(dollars) END "
        f"FROM costs WHERE campaign = {campaign:d} GROUP BY ALL ORDER BY ALL"
    )
    return tuple(RoleCost(*row) for row in table.rows)


def total_dollars(costs: Sequence[RoleCost]) -> float | None:
    """Add up the costs. None if any is unknown."""
    known = [cost.dollars for cost in costs if cost.dollars is not None]
    return sum(known) if len(known) == len(costs) else None


def read_cut_off(reader: LedgerReader) -> set[str]:
    """Return the ids of the rollouts in which a model's reply ended at the limit on tokens."""
    sql = "SELECT DISTINCT rollout FROM records.calls WHERE ending = 'cut_off' AND rollout IS NOT NULL"
    return {rollout for (rollout,) in reader.query(sql).rows}


def count_runs(reader: LedgerReader, rollouts: Iterable[Rollout | None]) -> RunCounts:
    """Count the runs behind a figure. None is a run that faults left without a score."""
    runs, cut_off = list(rollouts), read_cut_off(reader)
    return RunCounts(
        total=len(runs),
        crashed=sum(run.status != "completed" for run in runs if run),
        cut_off=sum(run.id in cut_off for run in runs if run),
        left_out=runs.count(None),
    )


def read_seconds(reader: LedgerReader, campaign: int) -> float:
    """Return the wall time that commands have spent on the campaign."""
    return _sum_column(reader, "shifts", "seconds", campaign)


def read_known_dollars(reader: LedgerReader, campaign: int) -> float:
    """Return what the campaign has spent on calls whose price is known."""
    return _sum_column(reader, "charges", "dollars", campaign)


def _sum_column(reader: LedgerReader, table: str, column: str, campaign: int) -> float:
    sql = f"SELECT coalesce(sum({column}), 0) FROM records.{table} WHERE campaign = {campaign:d}"
    return float(reader.query(sql).rows[0][0])


def read_unpriced(reader: LedgerReader, campaign: int, model: str) -> Tokens:
    """Return the tokens that the model used while its price was unknown."""
    sums = ", ".join(f"sum(tokens.{name})" for name in Tokens.model_fields)
    table = reader.query(
        f"SELECT model, {sums} FROM records.calls "
        f"WHERE campaign = {campaign:d} AND dollars IS NULL GROUP BY model"
    )
    counts = next((row[1:] for row in table.rows if row[0] == model), ())
    return Tokens(**dict(zip(Tokens.model_fields, counts, strict=False)))


keep_old_names(__name__)
