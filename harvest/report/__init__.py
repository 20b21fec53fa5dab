"""Reports for people to read and pass around. `write_report` writes the page about the last campaign."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from harvest.errors import InputError
from harvest.report.attempts import AttemptView, describe_attempt
from harvest.report.diagnosis import write_diagnosis
from harvest.report.gallery import Gallery
from harvest.report.html import write_page
from harvest.report.lineage import trace_lineage
from harvest.report.modes import ModeView, count_unexplained, describe_modes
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
    attempts = [describe_attempt(attempt, history, findings, runs, gallery) for attempt in history.attempts]
    tests = by_finding(reader.read(Intervention, campaign=campaign.id))
    modes = list(describe_modes(history.modes, findings, runs, gallery, tests))
    lineage = trace_lineage(history)
    viewer = Viewer(runs, lineage.harness_names)
    for rollout in dict.fromkeys(filter(None, _cited_rollouts(modes, attempts))):
        viewer.add(rollout)
    analyses = reader.read(Analysis, campaign=campaign.id)
    not_analysed = reader.read(NotAnalysed, campaign=campaign.id, round=[r.number for r in history.rounds])
    diagnosed = [round for round in history.rounds if round.diagnosed]
    searches = reader.read(MilestoneSearch, campaign=campaign.id)
    milestones = list({each.task_id: each for each in searches if each.task_id not in runs.held_out}.values())
    for search in milestones:
        viewer.add(search.solved_by or "")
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
    write_page("campaign.html", page, out, hidden=runs.held_out)


def _cited_rollouts(modes: Sequence[ModeView], attempts: Sequence[AttemptView]) -> Iterator[str | None]:
    """Yield the id of every rollout that the page links to, those that most deserve pictures first."""
    examples = [(n, each.finding) for mode in modes for n, each in enumerate(mode.examples)]
    yield from (finding.rollout for n, finding in examples if n == 0)
    yield from (strip.rollout.id for view in attempts for strip in view.before_and_after)
    for _, finding in examples:
        yield from (finding.rollout, finding.reference, *(quote.rollout for quote in finding.quotes))
    yield from (finding.rollout for mode in modes for finding in mode.members)
    for view in sorted(attempts, key=lambda view: not view.attempt.promoted):
        for each in sorted(view.attempt.verdicts, key=lambda each: each.prediction):
            yield from (*view.example_runs[each.task_id], *(quote.rollout for quote in each.citations))
