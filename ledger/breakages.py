"""Periods in which the set-up was broken, and the records that rested on their rollouts."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from ledger.branches import Intervention, MilestoneSearch
from ledger.comparisons import ArmComparison
from ledger.diagnosed import DiagnosedRun
from ledger.reader import LedgerReader
from ledger.records import (
    CONTROL,
    Analysis,
    AssessmentRecord,
    CampaignRecord,
    CheckRecord,
    Decision,
    NotAnalysed,
    OriginalFinding,
    OriginalMode,
    Patch,
    Plan,
    Record,
    Rollout,
    Round,
    SealedResult,
    Stop,
)
from ledger.standing import NOT_WITHDRAWN
from ledger.trials import Fitness, Incumbent, TrialRuns, Variant

_RESULTS = (SealedResult, ArmComparison)
_OF_A_DIAGNOSIS = (
    MilestoneSearch,
    Analysis,
    NotAnalysed,
    DiagnosedRun,
    OriginalFinding,
    Intervention,
    OriginalMode,
)
_OF_A_CAMPAIGN = (*_OF_A_DIAGNOSIS, Round, Plan, Variant, Fitness, Incumbent, Stop)
_OF_AN_ATTEMPT = (Patch, CheckRecord, AssessmentRecord, TrialRuns, Decision)


class Breakage(Record):
    """Sets aside the rollouts that were made while the set-up was broken. Readers then leave them out."""

    table = "breakages"
    campaign: int
    setting: str
    epoch: int
    domain: str | None
    """None if it touched every domain."""
    cause: str
    paused: bool
    """False if it had already passed when it was noticed."""
    rollouts: tuple[str, ...]
    withdrawn: tuple[datetime, ...] = ()
    """The records that rested on the rollouts, each named by its `recorded_at`."""


def read_set_aside(reader: LedgerReader, **where: int) -> set[str]:
    """Return the ids of the rollouts that the matching breakages set aside."""
    return {rollout for breakage in reader.read(Breakage, **where) for rollout in breakage.rollouts}


def count_withdrawn_results(reader: LedgerReader, campaign: int) -> int:
    """Count the campaign's sealed results that were shown and then withdrawn."""
    sql = f"SELECT count(*) FROM records.sealed_results WHERE campaign = {campaign:d} AND NOT {NOT_WITHDRAWN}"
    return int(reader.query(sql).rows[0][0])


def records_resting_on(reader: LedgerReader, rollouts: Sequence[Rollout], campaign: int) -> list[Record]:
    """Return the records that may rest on the rollouts. `campaign` is the one that is open.

    A search is a chain, so it loses all that it recorded after the first of them. Resuming makes those
    records again, from the stored rollouts and replies that still stand.
    """
    scored = [run for run in rollouts if run.draw != CONTROL]
    if not scored:
        return []
    since = min(run.recorded_at for run in scored)
    found: list[Record] = [
        result
        for kind in _RESULTS
        for result in reader.read(kind, campaign=[campaign, *(run.campaign for run in scored)])
        if result.recorded_at > since
    ]
    harnesses = {each.seed for each in reader.read(CampaignRecord)} | {
        each.harness for each in reader.read(Patch)
    }
    if searched := [run for run in scored if run.draw != "test" and run.harness in harnesses]:
        found += [
            record for record in _search_records(reader, searched, campaign) if record.recorded_at > since
        ]
    return found


def _search_records(reader: LedgerReader, rollouts: Sequence[Rollout], campaign: int) -> Iterator[Record]:
    """Yield the records of the campaigns that paid for the rollouts, or may have reused them."""
    first = min(campaign, *(run.campaign for run in rollouts))
    campaigns = [each.id for each in reader.read(CampaignRecord) if each.id >= first]
    for kind in _OF_A_CAMPAIGN:
        yield from reader.read(kind, campaign=campaigns)
    attempts = [plan.attempt for plan in reader.read(Plan, campaign=campaigns)]
    for part in _OF_AN_ATTEMPT:
        yield from reader.read(part, attempt=attempts)
