"""The page that `harvest diagnose` writes: why each imported run failed, as far as is known."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from gaft import RunFacts, SignalKind
from gaft.arms import Scores, summarise_scores
from gaft.endings import describe_enders
from gaft.languages.idioms import essential_code
from gaft.suspicions import group_by_fault
from harvest.config import STATE_FOLDER
from harvest.config.types import RoleSpec
from harvest.report.changes import ArmComparison, Parting, compare_arms
from harvest.report.charts import RowChart, score_row
from harvest.report.failures import FailureView, describe_failure
from harvest.report.gallery import Gallery, Screenshot
from harvest.report.html import render_page, save_page
from harvest.report.modes import rank_modes
from harvest.report.viewer import Viewer
from ledger.corrections import read_corrections
from ledger.imports import ImportedRun, RunImport
from ledger.overview import count_refused_findings
from ledger.reader import LedgerReader
from ledger.records import Finding, Mode

MAX_PARTINGS = 10
MAX_DOMAINS = 5
MAX_SERVED_CARDS = 200
"""A served page leaves further runs to the viewer's list."""


def write_diagnosis(
    reader: LedgerReader,
    imported: RunImport,
    folder: Path,
    out: Path,
    facts: Mapping[str, RunFacts] | None = None,
) -> list[ArmComparison]:
    """Write the page about imported runs, and return its comparisons of their arms.

    Without `facts`, by run id, the runs' folders are read again.
    """
    state = folder / STATE_FOLDER
    text, comparisons = diagnosis_page(
        reader, imported, state, Viewer(reader, state, imported=imported, facts=facts)
    )
    save_page(text, out)
    return comparisons


def diagnosis_page(
    reader: LedgerReader, imported: RunImport, state: Path, viewer: Viewer
) -> tuple[str, list[ArmComparison]]:
    runs = reader.read(ImportedRun, campaign=imported.id)
    findings = reader.read(Finding, campaign=imported.id)
    modes = reader.read(Mode, campaign=imported.id)
    root = state.resolve()
    run_folders = {run.id: Path(os.path.normpath(root / run.path)) for run in runs}
    shown = [run for run in runs if run.score != 1]
    failing = {run.task_id for run in shown if imported.arms[1:]}
    wanted = [run.id for run in runs if run.score != 1 or run.task_id in failing]
    facts = {} if viewer.served else viewer.runs.analyse(wanted)
    comparisons = compare_arms(imported.arms, runs, findings, modes, facts)
    verified: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.dropped is None:
            verified[finding.rollout].append(finding)
    arms = list(range(1, len(imported.arms) + 1)) or [1]
    ranked = rank_modes(reader, imported.id, modes, arms, arms[-1])
    rank_of = {
        finding.rollout: n for n, view in reversed(list(enumerate(ranked.views))) for finding in view.findings
    }
    top = Path(os.path.commonpath([place.parent for place in run_folders.values()]))

    def display_order(run: ImportedRun) -> tuple[bool, int]:
        """Sort members of the costliest modes first, so they keep their pictures if the gallery fills up."""
        return run.score is None, rank_of.get(run.id, len(ranked.views))

    gallery = viewer.gallery
    partings = _draw_partings(comparisons, facts, gallery)
    builtin = RoleSpec(imported.analyst).builtin
    failures = [
        describe_failure(run, facts.get(run.id), verified[run.id], builtin, viewer)
        for run in sorted(shown, key=display_order)
    ]
    repeats = defaultdict(list)
    for run in runs:
        repeats[run.arm, run.task_id].append(run)
    signals = {finding.signal for finding in findings}
    page = {
        "imported": imported,
        "all": summarise_scores(runs),
        "arms": [(arm, _score_rows([run for run in runs if run.arm == arm.name])) for arm in imported.arms],
        "comparisons": comparisons,
        "partings": partings,
        "instructions": {run.task_id: run.instruction for run in runs if run.instruction},
        "ended_by": describe_enders(run.ended_by for run in runs),
        "faults": sum(run.status == "crashed" and run.score is None for run in runs),
        "essential_code": essential_code,
        "places": {name: str(path.relative_to(top)) for name, path in run_folders.items()},
        "repeats": {run.id: repeats[run.arm, run.task_id] for run in runs},
        "builtin": builtin,
        "modes": ranked,
        "runs": {run.id: run for run in runs},
        "by_task": {
            key: sorted(filter(_is_scored, each), key=lambda run: run.score or 0)
            for key, each in repeats.items()
        },
        "chart": _chart_scores(imported, runs),
        "max_cards": MAX_SERVED_CARDS if viewer.served else None,
        "signals": {kind.value: kind for kind in SignalKind if kind.value in signals},
        "corrections": read_corrections(reader),
        "mode_labels": {mode.id: mode.label for mode in modes},
        "failed": [failure for failure in failures if failure.run.score is not None],
        "unscored": _group_by_fault([failure for failure in failures if failure.run.score is None], facts),
        "dropped": count_refused_findings(reader, imported.id),
        "gallery": gallery,
        "viewer": viewer,
    }
    return render_page("diagnosis.html", page), comparisons


def _draw_partings(
    comparisons: Sequence[ArmComparison], facts: Mapping[str, RunFacts], gallery: Gallery
) -> dict[Parting, list[Screenshot]]:
    """Draw what each of two runs did where they part, for the tasks that changed most."""
    tasks = [task for each in comparisons for side in (each.won, each.lost) for task in side[:MAX_PARTINGS]]
    return {
        parting: [
            gallery.screenshot(run, parting.step, "before")
            if facts[run].steps[parting.step - 1 :]
            else gallery.screenshot(run, -1, "after")
            for run in (parting.before_run, parting.after_run)
        ]
        for parting in filter(None, (task.parting for task in tasks))
    }


def _group_by_fault(
    failures: Sequence[FailureView], facts: Mapping[str, RunFacts]
) -> list[list[FailureView]]:
    """Put the runs that one fault ended together, ahead of the others, each of which stands alone."""
    if not facts:  # then only the reasons in the ledger can tell
        by_reason = defaultdict(list)
        for each in failures:
            by_reason[each.run.stop_reason or each.run.id].append(each)
        return sorted(by_reason.values(), key=len, reverse=True)
    view_of = {id(facts[each.run.id].run): each for each in failures if each.run.id in facts}
    runs = [facts[each.run.id].run for each in view_of.values()]
    groups = [[view_of[id(run)] for run in sharing] for sharing in group_by_fault(runs)]
    grouped = {each.run.id for group in groups for each in group}
    return [*groups, *([each] for each in failures if each.run.id not in grouped)]


def _score_rows(runs: Sequence[ImportedRun]) -> list[tuple[str, Scores]]:
    """Return one arm's scores by domain, then for feasible and infeasible tasks apart, then in all."""
    rows = [(name, [r for r in runs if r.domain == name]) for name in sorted({r.domain for r in runs})]
    if infeasible := [run for run in runs if run.feasible is False]:
        feasible = [run for run in runs if run.feasible is not False]
        rows += [("Feasible tasks", feasible), ("Infeasible tasks", infeasible)]
    return [(name, summarise_scores(members)) for name, members in [*rows, ("All", runs)] if members]


def _is_scored(run: ImportedRun) -> bool:
    return run.score is not None


def _chart_scores(imported: RunImport, runs: Sequence[ImportedRun]) -> RowChart | None:
    """Chart the score of each arm or, if there is only one, of its weakest domains."""
    by_arm, groups = len(imported.arms) > 1, defaultdict(list)
    for run in filter(_is_scored, runs):
        groups[run.arm if by_arm else run.domain or "All runs"].append(run)
    scores = {name: summarise_scores(each).score or 0 for name, each in groups.items()}
    names = list(scores) if by_arm else sorted(scores, key=scores.__getitem__)[:MAX_DOMAINS]
    title = (
        "Score by arm"
        if by_arm
        else "Score by domain"
        if len(names) == len(scores)
        else "The weakest domains"
    )
    rows = [score_row(name, scores[name], "search") for name in names]
    return RowChart.of_scores(title, "The mean over tasks of their scored runs.", rows) if rows else None
