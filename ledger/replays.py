"""What replay found, and what it saved."""

from collections.abc import Collection, Sequence
from typing import Literal

from harvest_core.records import FrozenModel
from ledger.reader import LedgerReader
from ledger.records import PaidRollout, Record, Rollout

ReplayOutcome = Literal["unchanged", "changed", "unreplayable"]
REPLAY_DRAW = "replay-"
"""Begins the draw of a run that replays, or continues, a run of another harness's baseline."""
RENEWED_DRAW = "renewed-"
"""Begins the draw of a winner's validation run that takes the place of one which helped to select it."""
PAIRS_DRAW = "pairs-"
"""Begins the draw of the replay gate's fresh runs. Earlier scores choose their tasks, so no mean has them."""
PROBE_DRAW = "probe-"
"""Begins the draw of a run that the Engineer asked for, to try a draft. No gate and no mean has it."""


class Replay(Record):
    """The result of replaying the rollout `source` with another harness, to make the rollout `rollout`."""

    table = "replays"
    campaign: int
    rollout: str
    source: str
    harness: str
    task_id: str
    outcome: ReplayOutcome
    reason: str | None = None
    """The first output that differs, or why the run cannot be replayed."""


class FailedRestore(Record):
    """An episode that was given up, as repeating a run's actions did not bring back its state."""

    table = "failed_restores"
    campaign: int
    rollout: str
    harness: str
    task_id: str
    reason: str


class ReplaySavings(FrozenModel):
    """What a campaign's rollouts took from recordings."""

    rollouts: int = 0
    """Those that touched no environment."""
    dollars: float | None = 0.0
    """Of the model calls that were not made again. None when a price is unknown."""


def runs_for_means(rollouts: Sequence[Rollout]) -> list[Rollout]:
    """Keep, of each harness's runs of a task, the kind that scores it most fairly. Fresh pairs never do."""

    def rank(run: Rollout) -> tuple[bool, bool]:
        return run.source is None, run.draw.startswith(RENEWED_DRAW)

    runs = [run for run in rollouts if not run.draw.startswith((PAIRS_DRAW, PROBE_DRAW))]
    best = {(run.harness, run.epoch, run.task_id): rank(run) for run in sorted(runs, key=rank)}
    return [run for run in runs if rank(run) == best[run.harness, run.epoch, run.task_id]]


def spare_runs(stored: Sequence[Rollout], baseline: Sequence[Rollout]) -> dict[str, Rollout]:
    """Return, by task, one of a harness's runs that is outside its baseline, and is not of a fresh pair."""
    plain = (run for run in stored if run.draw == "search" or run.draw.startswith(REPLAY_DRAW))
    in_order = sorted(plain, key=lambda run: (run.draw, run.repeat))
    used = {(run.task_id, run.draw, run.repeat) for run in baseline}
    return {run.task_id: run for run in in_order if (run.task_id, run.draw, run.repeat) not in used}


def replays_of(reader: LedgerReader, rollouts: Collection[str]) -> list[str]:
    """Return the ids of the other rollouts that replay or continue these, directly or through one another."""
    found: list[str] = []
    sources = list(rollouts)
    while sources := [run.id for run in reader.read(PaidRollout, source=sources) if run.id not in rollouts]:
        found += sources
    return found


def count_live(reader: LedgerReader, campaign: int) -> int:
    """Count the campaign's episodes that touched an environment, apart from those that met a fault."""
    played = reader.count(PaidRollout, campaign=campaign, live=True)
    return played + reader.count(FailedRestore, campaign=campaign)


def count_crashed(reader: LedgerReader, campaign: int) -> int:
    """Count the campaign's runs in which the harness crashed or hung, but not the replays of such a run."""
    crashed = reader.read(Rollout, status=["crashed", "timed_out"])
    ids = {run.id for run in crashed}
    return sum(run.campaign == campaign and (run.live or run.source not in ids) for run in crashed)


def read_savings(reader: LedgerReader, campaign: int) -> ReplaySavings:
    sql = f"""
        SELECT count(*) FILTER (NOT live),
               CASE WHEN count(reused) = count(reused.dollars) THEN coalesce(sum(reused.dollars), 0) END
        FROM records.rollouts WHERE campaign = {campaign:d}
    """
    ((rollouts, dollars),) = reader.query(sql).rows
    return ReplaySavings(rollouts=rollouts, dollars=dollars)
