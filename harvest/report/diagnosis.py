"""The page that `harvest diagnose` writes: why each imported run failed, as far as is known."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from gaft import RunFacts, analyse_all, find_runs
from harvest.config import STATE_FOLDER
from harvest.config.types import RoleSpec
from harvest.report.failures import describe_failure
from harvest.report.gallery import Gallery
from harvest.report.html import write_page
from harvest.stats import group_by
from ledger.imports import ImportedRun, RunImport
from ledger.reader import LedgerReader
from ledger.records import Finding, Mode

PICTURE_BYTES = 20_000_000


def write_diagnosis(
    reader: LedgerReader,
    imported: RunImport,
    folder: Path,
    out: Path,
    facts: Mapping[str, RunFacts] | None = None,
) -> None:
    """Write the page about imported runs. Without `facts`, by run id, their folders are read again."""
    runs = reader.read(ImportedRun, campaign=imported.id)
    findings = reader.read(Finding, campaign=imported.id)
    modes = reader.read(Mode, campaign=imported.id)
    run_folders = {run.id: ((folder / STATE_FOLDER).resolve() / run.path).resolve() for run in runs}
    shown = [run for run in runs if run.score != 1]
    facts = _reread_facts(shown, run_folders) if facts is None else facts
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

    gallery = Gallery(PICTURE_BYTES)
    builtin = RoleSpec(imported.analyst).builtin
    failures = [
        describe_failure(run, facts.get(run.id), verified[run.id], builtin, gallery)
        for run in sorted(shown, key=display_order)
    ]
    domains = [(name, [r for r in runs if r.domain == name]) for name in sorted({r.domain for r in runs})]
    page = {
        "imported": imported,
        "domains": [_summarise_scores(name, members) for name, members in [*domains, ("All", runs)]],
        "places": {name: str(path.relative_to(top)) for name, path in run_folders.items()},
        "repeats": Counter(run.task_id for run in runs),
        "passes": Counter(run.task_id for run in runs if run.score == 1),
        "builtin": builtin,
        "modes": modes,
        "failed": [failure for failure in failures if failure.run.score is not None],
        "unscored": [failure for failure in failures if failure.run.score is None],
        "dropped": sum(finding.dropped is not None for finding in findings),
        "gallery": gallery,
    }
    write_page("diagnosis.html", page, out)


def _reread_facts(runs: Sequence[ImportedRun], run_folders: Mapping[str, Path]) -> dict[str, RunFacts]:
    found = {
        run.id: replace(reread, instruction=run.instruction, feasible=run.feasible)
        for run in runs
        if run_folders[run.id].exists()
        for reread in find_runs(run_folders[run.id], max_steps=run.max_steps).runs
        # A runner that resumed has put another attempt there, whose pictures would mislead.
        if (reread.episode, len(reread.steps), reread.score) == (run.episode, run.steps, run.score)
    }
    return dict(zip(found, analyse_all(found.values()), strict=True))


def _summarise_scores(name: str, runs: Sequence[ImportedRun]) -> dict[str, object]:
    """Return a row of the table by domain. Its score is the mean of the tasks' means, over scored runs."""
    scores = [run.score for run in runs if run.score is not None]
    by_task = group_by(scores, [run.task_id for run in runs if run.score is not None])
    mean = fmean(map(fmean, by_task.values())) if scores else None
    passed, failed = scores.count(1), len(scores) - scores.count(1)
    unscored = len(runs) - len(scores)
    return {"name": name, "score": mean, "passed": passed, "failed": failed, "unscored": unscored}
