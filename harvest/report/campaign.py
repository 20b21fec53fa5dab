"""The page about a ledger's last campaign."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harvest.errors import InputError
from harvest.report.attempts import AttemptView, describe_attempts
from harvest.report.diagnosis import write_diagnosis
from harvest.report.gallery import Gallery
from harvest.report.headline import Headline, describe_headline
from harvest.report.html import write_page
from harvest.report.lineage import Lineage, trace_lineage
from harvest.report.modes import ModeView, describe_modes
from harvest.report.runs import SearchRuns
from harvest.report.scores import ScoreChart, chart_scores
from harvest.report.unexplained import UnexplainedCount, count_unexplained
from harvest.report.viewer import ViewerData, build_viewer
from ledger.history import read_history
from ledger.imports import RunImport
from ledger.reader import LedgerReader
from ledger.records import CampaignRecord, Finding


@dataclass(frozen=True)
class CampaignPage:
    headline: Headline
    scores: ScoreChart | None
    modes: Sequence[ModeView]
    modes_left_out: int
    coverage: tuple[UnexplainedCount, ...]
    attempts: tuple[AttemptView, ...]
    lineage: Lineage
    viewer: ViewerData
    gallery: Gallery


def write_report(reader: LedgerReader, state: Path, out: Path) -> None:
    """Write one HTML file that needs no other, and shows nothing of a validation or test task."""
    campaign = reader.last(CampaignRecord)
    if campaign is None and (imported := reader.last(RunImport)):
        write_diagnosis(reader, imported, state.parent, out)
        return
    if campaign is None:
        raise InputError("The ledger holds no campaign to report on. Start one with `harvest run`.")
    history = read_history(reader, campaign)
    findings = reader.read(Finding, campaign=campaign.id)
    runs, gallery = SearchRuns(reader, state, campaign, findings), Gallery()
    # Attempts come first, so that promotions keep their pictures if the gallery fills up.
    attempts = describe_attempts(history, findings, runs, gallery)
    modes = describe_modes(history.modes, findings, runs, gallery)
    lineage = trace_lineage(history)
    page = CampaignPage(
        headline=describe_headline(reader, history),
        scores=chart_scores(history, runs),
        modes=modes,
        modes_left_out=len({mode.id for mode in history.modes}) - len(modes),
        coverage=count_unexplained(reader, history, findings, runs),
        attempts=attempts,
        lineage=lineage,
        viewer=build_viewer(filter(None, _cited(modes, attempts)), runs, lineage.names),
        gallery=gallery,
    )
    write_page("campaign.html", page, out, hidden=runs.held_out)


def _cited(modes: Sequence[ModeView], attempts: Sequence[AttemptView]) -> Iterator[str | None]:
    """Every rollout that the page refers to, those most worth pictures first."""
    examples = [(n, each.finding) for mode in modes for n, each in enumerate(mode.examples)]
    yield from (finding.rollout for n, finding in examples if n == 0)
    for attempt in attempts:
        if attempt.contrast:
            yield from (attempt.contrast.before.rollout, attempt.contrast.after.rollout)
    for _, finding in examples:
        yield from (finding.rollout, finding.reference, *(quote.rollout for quote in finding.quotes))
    yield from (finding.rollout for mode in modes for finding in mode.members)
    for attempt in sorted(attempts, key=lambda attempt: not attempt.promoted):
        for each in (each for tally in attempt.tallies for each in tally.verdicts):
            yield from (each.before, each.after, *(quote.rollout for quote in each.verdict.citations))
