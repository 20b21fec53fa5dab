"""Reads and words what a campaign has spent."""

from collections.abc import Sequence

from harvest.budget import rollouts_used
from harvest.formatting import duration
from harvest_core.records import FrozenModel
from ledger.calls import Cap, RoleCost, WallTime, read_costs, read_seconds
from ledger.reader import LedgerReader
from ledger.records import Stop


class Spending(FrozenModel):
    """What a campaign has spent so far."""

    dollars: float | None = 0.0
    """None when a price is unknown."""
    rollouts: int = 0
    """Including the tries that met a fault."""
    hours: float = 0.0
    cap_reached: Cap | None = None
    """The cap that ended the last command, while the search can still go on."""
    costs: tuple[RoleCost, ...] = ()


def read_spending(reader: LedgerReader, campaign: int) -> Spending:
    costs, last_command = read_costs(reader, campaign), reader.last(WallTime, campaign=campaign)
    return Spending(
        dollars=total_dollars(costs),
        rollouts=rollouts_used(reader, campaign),
        hours=read_seconds(reader, campaign) / 3600,
        cap_reached=last_command.cap if last_command and not reader.count(Stop, campaign=campaign) else None,
        costs=costs,
    )


def spending_text(spending: Spending) -> str:
    lines = [f"Spent: {format_dollars(spending.dollars)} in {duration(spending.hours * 3600)}."]
    lines += [
        f"  {cost.role} ({cost.model}): {cost.calls:,} calls, {cost.input_tokens:,} tokens in, "
        f"{cost.output_tokens:,} out, {format_dollars(cost.dollars)}"
        for cost in spending.costs
        if cost.dollars != 0
    ]
    if spending.cap_reached:
        lines.append(f"A cap was reached. To go on, raise [budget] {spending.cap_reached} and run again.")
    return "\n".join(lines)


def total_dollars(costs: Sequence[RoleCost]) -> float | None:
    """Add up the costs. None if any is unknown."""
    known = [cost.dollars for cost in costs if cost.dollars is not None]
    return sum(known) if len(known) == len(costs) else None


def format_dollars(dollars: float | None) -> str:
    if dollars is None:
        return "an unknown sum"
    return f"${dollars:.2g}" if 0.0001 <= dollars < 0.1 else f"${dollars:,.2f}"
