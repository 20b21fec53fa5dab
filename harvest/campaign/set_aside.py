"""`set-aside`: takes the runs of a period out of every score, on the user's word that the set-up was broken.

It takes passes and failures alike. Playing only the failures again would raise every score.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from harvest.campaign.status import open_ledger
from harvest.config import STATE_FOLDER
from harvest.errors import InputError
from harvest.formatting import counted, moment
from harvest.rollout.store import Store
from harvest_core.records import FrozenModel
from ledger.breakages import Breakage, read_set_aside, records_resting_on
from ledger.imports import ImportedRun
from ledger.reader import LedgerReader
from ledger.records import CampaignRecord, Decision, PaidRollout, Rollout, SealedResult, Stop
from ledger.replays import replays_of
from ledger.writer import Ledger


@dataclass(frozen=True)
class Period:
    """When the set-up was broken, in the ledger's UTC, and where."""

    since: datetime
    until: datetime
    domain: str | None = None

    def touches(self, run: Rollout) -> bool:
        began = run.recorded_at - timedelta(seconds=run.seconds)
        return self.domain in (None, run.domain) and began <= self.until and run.recorded_at >= self.since


class SetAside(FrozenModel):
    """What `set-aside` takes back."""

    runs: int = 0
    """The episodes that were being played in the period."""
    passed: int = 0
    attempts: tuple[int, ...] = ()
    """Those whose decisions are withdrawn."""
    search_reopened: bool = False
    test_withdrawn: bool = False


def set_aside_period(
    folder: Path, period: Period, reason: str, confirm: Callable[[SetAside], object] = lambda _: None
) -> SetAside:
    """Set aside the period's runs, and withdraw what rested on them. `confirm` may raise to prevent it."""
    if period.until < period.since:
        raise InputError(
            f"The period ends at {moment(period.until)}, before it begins at {moment(period.since)}. "
            "Check the times and their zones."
        )
    open_ledger(folder).close()  # so that a wrong folder gets no state
    with Ledger(folder / STATE_FOLDER) as ledger:
        campaign = ledger.last(CampaignRecord)
        runs = _runs_in(period, ledger, Store(folder / STATE_FOLDER))
        if campaign is None or not runs:
            return SetAside()
        withdrawn = records_resting_on(ledger, runs, campaign.id)
        result = SetAside(
            runs=len(runs),
            passed=sum(run.score > 0 for run in runs),
            attempts=tuple(record.attempt for record in withdrawn if isinstance(record, Decision)),
            search_reopened=any(isinstance(record, Stop) for record in withdrawn),
            test_withdrawn=any(isinstance(record, SealedResult) for record in withdrawn),
        )
        confirm(result)
        breakages = _breakages(ledger, campaign.id, runs, period, reason)
        times = tuple(record.recorded_at for record in withdrawn)
        ledger.add(breakages[0].model_copy(update={"withdrawn": times}), *breakages[1:])
        return result


def _runs_in(period: Period, ledger: LedgerReader, store: Store) -> list[Rollout]:
    """List the period's live runs that still stand, with those that are stored and not yet in the ledger."""
    imported, gone = {run.path for run in ledger.read(ImportedRun)}, read_set_aside(ledger)
    everything = {run.id: run for run in (*store.rollouts(), *ledger.read(PaidRollout))}
    played = [run for run in everything.values() if run.live and run.path not in imported]
    if period.domain and period.domain not in (domains := {run.domain for run in played}):
        raise InputError(f"No run is of the domain {period.domain!r}. Give one of: {sorted(domains)}.")
    return [run for run in played if run.id not in gone and period.touches(run)]


def _breakages(
    ledger: LedgerReader, campaign: int, runs: Sequence[Rollout], period: Period, reason: str
) -> list[Breakage]:
    """Return a record for each epoch that the runs belong to."""
    by_epoch = defaultdict[tuple[str, int], list[str]](list)
    for run in runs:
        by_epoch[run.setting, run.epoch].append(run.id)
    where = f" in {period.domain}" if period.domain else ""
    when = f"from {moment(period.since)} to {moment(period.until)}"
    return [
        Breakage(
            campaign=campaign,
            setting=setting,
            epoch=epoch,
            domain=period.domain,
            cause=f"{counted(len(ids), 'run')}{where} {when}, by `harvest set-aside`: {reason}",
            paused=False,
            rollouts=(*ids, *replays_of(ledger, ids)),
        )
        for (setting, epoch), ids in by_epoch.items()
    ]
