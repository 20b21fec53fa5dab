"""Gathers what a campaign's page shows. It reads the ledger alone, so a served page is quick to build."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from gaft import SignalKind
from harvest.report.attempts import AttemptView, describe_attempts
from harvest.report.comparisons import describe_comparisons
from harvest.report.headline import describe_headline
from harvest.report.lineage import trace_lineage
from harvest.report.modes import RankedModes, rank_modes
from harvest.report.scores import ScoreChart
from harvest.report.viewer import Viewer
from ledger.branches import MilestoneSearch, count_branches
from ledger.corrections import read_corrections, read_sealed_corrections
from ledger.history import History, read_history
from ledger.judgings import read_judge_summary
from ledger.overview import count_refused_findings, read_run_pairs, read_step_words, read_task_means
from ledger.reader import LedgerReader
from ledger.records import CampaignRecord, NotAnalysed


class _PageValues(dict[str, object]):
    """Values for a template, of which the `rest` are worked out when it first asks for one of them."""

    def __init__(self, first: dict[str, object], rest: Callable[[], dict[str, object]]) -> None:
        super().__init__(first)
        self._rest = cache(rest)

    def __missing__(self, name: str) -> object:
        return self._rest()[name]


def describe_campaign(reader: LedgerReader, campaign: CampaignRecord, viewer: Viewer) -> dict[str, object]:
    """Return the values that campaign.html shows. A server sends the headline before the rest are read."""
    history = read_history(reader, campaign)
    headline = {
        "history": history,
        "headline": describe_headline(reader, history),
        "judged": read_judge_summary(reader, campaign),
        "comparisons": describe_comparisons(reader, campaign.id),
        "sealed_corrections": read_sealed_corrections(reader, campaign.id),
        "viewer": viewer,
    }
    return _PageValues(headline, partial(_describe_search, reader, history, viewer))


def _describe_search(reader: LedgerReader, history: History, viewer: Viewer) -> dict[str, object]:
    campaign = history.campaign
    diagnosed = [round for round in history.rounds if round.diagnosed]
    # In a population the best harness need not be the last that was diagnosed.
    now = max(diagnosed, key=lambda r: (r.harness == history.incumbent, r.recorded_at), default=None)
    numbers = sorted(round.number for round in diagnosed)
    modes = rank_modes(reader, campaign.id, history.modes, numbers, now.number) if now else None
    attempts = describe_attempts(history, read_run_pairs(reader, campaign.id))
    _cite_first(attempts, modes, viewer)
    searches = {each.task_id: each for each in reader.read(MilestoneSearch, campaign=campaign.id)}
    named = set(_signals_named(history, modes))
    return {
        "attempts": attempts,
        "captions": _caption_examples(reader, attempts, viewer),
        "lineage": trace_lineage(history),
        "scores": ScoreChart(history, read_task_means(reader, campaign.id)) if history.rounds else None,
        "modes": modes,
        "round": now,
        "refused": count_refused_findings(reader, campaign.id),
        "not_analysed": reader.read(
            NotAnalysed, campaign=campaign.id, round=[r.number for r in history.rounds]
        ),
        "milestones": [each for task, each in searches.items() if task not in viewer.held_out],
        "branches": count_branches(reader, campaign.id),
        "signals": {kind.value: kind for kind in SignalKind if kind.value in named},
        "corrections": read_corrections(reader),
        "mode_labels": {mode.id: mode.label for mode in history.modes},
        "gallery": viewer.gallery,
    }


def _cite_first(attempts: Sequence[AttemptView], modes: RankedModes | None, viewer: Viewer) -> None:
    """Link to the runs that most deserve pictures, as an offline page has room for those linked first."""
    for view in attempts:
        if view.example:
            viewer.link(view.example.shown.before, beside=view.example.shown.after)
    examples = [each for mode in (modes.views if modes else ()) for each in enumerate(mode.examples)]
    for _, finding in sorted(examples, key=lambda each: each[0]):
        viewer.link(finding.rollout, finding.step)


def _caption_examples(
    reader: LedgerReader, attempts: Sequence[AttemptView], viewer: Viewer
) -> dict[tuple[str, int], str]:
    """Return the agent's words at each step of the promotions' examples, by run and step."""
    pairs = [view.example.shown for view in attempts if view.example]
    names = [name for pair in pairs for name in (pair.before, pair.after)]
    if viewer.served:
        return read_step_words(reader, names)
    # An older ledger has no steps, and an offline page reads these runs in any case.
    runs = {name: run for name in names if (run := viewer.runs.run(name))}
    return {
        (name, step.number): step.text.strip() or step.source
        for name, run in runs.items()
        for step in run.steps
    }


def _signals_named(history: History, modes: RankedModes | None) -> Iterator[str | None]:
    yield from (mode.signal for mode in history.modes)
    yield from (p.check.fewer for attempt in history.attempts for p in attempt.plan.predictions if p.check)
    yield from (finding.signal for mode in (modes.views if modes else ()) for finding in mode.findings)
