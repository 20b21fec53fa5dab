"""Reports for people to read and pass around. `write_report` writes the page about the last campaign."""

from pathlib import Path

from harvest.report.attempts import describe_attempt
from harvest.report.diagnosis import diagnosis_page
from harvest.report.html import render_page, save_page
from harvest.report.lineage import trace_lineage
from harvest.report.modes import count_unexplained, describe_modes
from harvest.report.runs import SearchRuns
from harvest.report.scores import ScoreChart
from harvest.report.viewer import Viewer
from ledger.branches import Intervention, MilestoneSearch, count_branches
from ledger.history import read_history
from ledger.imports import RunImport
from ledger.judgings import read_judge_summary
from ledger.reader import LedgerReader
from ledger.records import Analysis, CampaignRecord, Fault, Finding, NotAnalysed
from ledger.replays import count_live
from ledger.rescues import by_finding


def write_report(reader: LedgerReader, state: Path, out: Path) -> None:
    """Write the report as one self-contained HTML file. Validation and test tasks appear only as scores."""
    save_page(build_page(reader, state, Viewer(reader, state)), out)


def build_page(reader: LedgerReader, state: Path, viewer: Viewer) -> str:
    """Return the page about the last campaign, or else the last imported runs, to save or to serve."""
    campaign = reader.last(CampaignRecord)
    if campaign is None:
        return diagnosis_page(reader, reader.read(RunImport)[-1], state, viewer)[0]
    history = read_history(reader, campaign)
    findings = reader.read(Finding, campaign=campaign.id)
    runs, gallery = SearchRuns(reader, state, campaign, findings), viewer.gallery
    # Attempts come first, so that promotions keep their pictures if the gallery fills up.
    attempts = [describe_attempt(attempt, history, findings, runs, gallery) for attempt in history.attempts]
    tests = by_finding(reader.read(Intervention, campaign=campaign.id))
    modes = list(describe_modes(history.modes, findings, runs, gallery, tests))
    lineage = trace_lineage(history)
    analyses = reader.read(Analysis, campaign=campaign.id)
    not_analysed = reader.read(NotAnalysed, campaign=campaign.id, round=[r.number for r in history.rounds])
    diagnosed = [round for round in history.rounds if round.diagnosed]
    searches = reader.read(MilestoneSearch, campaign=campaign.id)
    milestones = list({each.task_id: each for each in searches if each.task_id not in runs.held_out}.values())
    page = {
        "history": history,
        "judged": read_judge_summary(reader, campaign),
        "rollouts": count_live(reader, campaign.id),
        "faults": reader.count(Fault, campaign=campaign.id),
        "scores": ScoreChart(history, runs) if history.rounds else None,
        "modes": modes,
        "unexplained": [count_unexplained(round, analyses, findings, runs) for round in diagnosed],
        "branches": count_branches(reader, campaign.id),
        "milestones": milestones,
        "not_analysed": not_analysed,
        "attempts": attempts,
        "lineage": lineage,
        "viewer": viewer,
        "gallery": gallery,
    }
    return render_page("campaign.html", page, hidden=runs.held_out)
