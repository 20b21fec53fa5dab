"""The page that `harvest diagnose` writes: why each imported run failed, as far as is known."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from gaft import RunFacts
from gaft.arms import Scores, summarise_scores
from gaft.endings import describe_enders
from gaft.languages.idioms import essential_code
from gaft.suspicions import group_by_fault
from harvest.config import STATE_FOLDER
from harvest.config.types import RoleSpec
from harvest.report.changes import ArmComparison, Parting, compare_arms
from harvest.report.failures import FailureView, describe_failure
from harvest.report.gallery import Gallery, Screenshot
from harvest.report.html import render_page, save_page
from harvest.report.viewer import Viewer
from ledger.imports import ImportedRun, RunImport
from ledger.reader import LedgerReader
from ledger.records import Finding, Mode

MAX_PARTINGS = 10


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
    run_folders = {run.id: (state.resolve() / run.path).resolve() for run in runs}
    shown = [run for run in runs if run.score != 1]
    failing = {run.task_id for run in shown if imported.arms[1:]}
    facts = viewer.runs.analyse([run.id for run in runs if run.score != 1 or run.task_id in failing])
    comparisons = compare_arms(imported.arms, runs, findings, modes, facts)
    verified: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.dropped is None:
            verified[finding.rollout].append(finding)
    mode_of = {name: mode for mode in modes for name in mode.findings}
    top = Path(os.path.commonpath([place.parent for place in run_folders.values()]))

    def display_order(run: ImportedRun) -> tuple[bool, int]:
        """Sort members of the largest modes first, so they keep their pictures if the gallery fills up."""
        sizes = [len(mode_of[finding.id].tasks) for finding in verified[run.id] if finding.id in mode_of]
        return run.score is None, -max(sizes, default=0)

    gallery = viewer.gallery
    partings = _draw_partings(comparisons, facts, gallery)
    builtin = RoleSpec(imported.analyst).builtin
    failures = [
        describe_failure(run, facts.get(run.id), verified[run.id], builtin, gallery)
        for run in sorted(shown, key=display_order)
    ]
    repeats = defaultdict(list)
    for run in runs:
        repeats[run.arm, run.task_id].append(run)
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
        "modes": modes,
        "failed": [failure for failure in failures if failure.run.score is not None],
        "unscored": _group_by_fault([failure for failure in failures if failure.run.score is None], facts),
        "dropped": sum(finding.dropped is not None for finding in findings),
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
