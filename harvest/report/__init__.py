"""Reports for people to read and pass around. `write_report` writes the page about the last campaign."""

from collections.abc import Iterator
from pathlib import Path

from harvest.errors import InputError
from harvest.report.campaign import describe_campaign
from harvest.report.diagnosis import diagnosis_page
from harvest.report.html import save_page, stream_page
from harvest.report.viewer import Viewer
from ledger.imports import RunImport
from ledger.reader import LedgerReader
from ledger.records import CampaignRecord


def write_report(reader: LedgerReader, state: Path, out: Path) -> None:
    """Write the report as one self-contained HTML file. Validation and test tasks appear only as scores."""
    save_page("".join(build_page(reader, state, Viewer(reader, state))), out)


def build_page(reader: LedgerReader, state: Path, viewer: Viewer) -> Iterator[str]:
    """Yield the page about the last campaign, or else the last imported runs, to save or to serve."""
    if campaign := reader.last(CampaignRecord):
        yield from stream_page("campaign.html", describe_campaign(reader, campaign, viewer), viewer.held_out)
    elif imported := reader.last(RunImport):
        yield diagnosis_page(reader, imported, state, viewer)[0]
    else:
        raise InputError("The ledger holds no campaign to report on. Start one with `harvest run`.")
