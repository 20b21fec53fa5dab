"""Reports for people to read and pass around. `write_report` writes the page about the last campaign."""

from pathlib import Path

from harvest.report.campaign import describe_campaign
from harvest.report.diagnosis import diagnosis_page
from harvest.report.html import render_page, save_page
from harvest.report.viewer import Viewer
from ledger.imports import RunImport
from ledger.reader import LedgerReader
from ledger.records import CampaignRecord


def write_report(reader: LedgerReader, state: Path, out: Path) -> None:
    """Write the report as one self-contained HTML file. Validation and test tasks appear only as scores."""
    save_page(build_page(reader, state, Viewer(reader, state)), out)


def build_page(reader: LedgerReader, state: Path, viewer: Viewer) -> str:
    """Return the page about the last campaign, or else the last imported runs, to save or to serve."""
    if (campaign := reader.last(CampaignRecord)) is None:
        return diagnosis_page(reader, reader.read(RunImport)[-1], state, viewer)[0]
    return render_page("campaign.html", describe_campaign(reader, campaign, viewer), viewer.runs.held_out)
