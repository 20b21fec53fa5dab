"""Counts the failed runs that no finding explains."""

from collections.abc import Sequence
from dataclasses import dataclass

from gaft.categories import Category, Outcome
from harvest.report.runs import SearchRuns
from ledger.history import History
from ledger.reader import LedgerReader
from ledger.records import Analysis, Finding, NotAnalysed


@dataclass(frozen=True)
class UnexplainedCount:
    """How many of one round's runs failed, and how many of those have no explanation."""

    round: int
    failed: int
    unexplained: int
    dropped: int
    """Findings that the verifier refused."""
    not_analysed: tuple[NotAnalysed, ...]


def count_unexplained(
    reader: LedgerReader, history: History, findings: Sequence[Finding], runs: SearchRuns
) -> tuple[UnexplainedCount, ...]:
    """Count each round's failed and unexplained runs. A run may have several findings, or none."""
    analyses = reader.read(Analysis, campaign=history.campaign.id)
    omissions = reader.read(NotAnalysed, campaign=history.campaign.id)
    rows = []
    for round in history.rounds:
        found = [finding for finding in findings if finding.round == round.number]
        failed = {
            rollout.id
            for analysis in analyses
            if analysis.round == round.number
            for rollout in runs.seen_by_analyst(round, analysis.task_id)
            if rollout.score < 1
        }
        explained = {finding.rollout for finding in found if explains_failure(finding)}
        dropped = sum(finding.dropped is not None for finding in found)
        omitted = tuple(each for each in omissions if each.round == round.number)
        rows.append(UnexplainedCount(round.number, len(failed), len(failed - explained), dropped, omitted))
    return tuple(rows)


def explains_failure(finding: Finding) -> bool:
    placed = finding.outcome != Outcome.unknown or finding.category == Category.infeasibility_missed
    return finding.dropped is None and (finding.signal is not None or placed)
