"""Reads what each failure mode costs a harness, from the `mode_costs` view."""

from typing import NamedTuple

from ledger.reader import LedgerReader


class ModeCost(NamedTuple):
    """A failure mode in one harness's search runs: on how many tasks, and for how many points of score."""

    label: str
    tasks: int
    points: float


def read_last_mode_costs(reader: LedgerReader, campaign: int) -> dict[str, dict[str | None, ModeCost]]:
    """Return, for each diagnosed harness, the modes of its last round. None is the failures in no mode."""
    found: dict[str, dict[str | None, ModeCost]] = {}
    for harness, mode, *cost in reader.query(
        f"SELECT harness, mode, label, tasks, points FROM mode_costs WHERE campaign = {campaign:d} "
        "AND diagnosed QUALIFY round = max(round) OVER (PARTITION BY harness)"
    ).rows:
        found.setdefault(harness, {})[mode] = ModeCost(*cost)
    return found
