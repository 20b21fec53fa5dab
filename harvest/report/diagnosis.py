"""The page about imported runs: why each failed one failed, or that the facts cannot tell."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from gaft import RunFacts, analyse_all, find_runs
from harvest.config import STATE_FOLDER
from harvest.report.failures import FailureView, describe_failure
from harvest.report.gallery import Gallery
from harvest.report.html import write_page
from ledger.imports import ImportedRun, RunImport
from ledger.reader import LedgerReader
from ledger.records import Finding, Mode

PICTURE_BYTES = 20_000_000


@dataclass(frozen=True)
class Domain:
    name: str
    score: float | None
    """The mean of the tasks' means, over scored runs."""
    passed: int
    failed: int
    unscored: int


@dataclass(frozen=True)
class DiagnosisPage:
    imported: RunImport
    overall: Domain
    domains: tuple[Domain, ...]
    modes: tuple[Mode, ...]
    failed: tuple[FailureView, ...]
    unscored: tuple[FailureView, ...]
    dropped: int
    gallery: Gallery


def write_diagnosis(
    reader: LedgerReader,
    imported: RunImport,
    folder: Path,
    out: Path,
    facts: Mapping[str, RunFacts] | None = None,
) -> None:
    """Without `facts`, which are by run id, the result folders are read again where they still exist."""
    runs = reader.read(ImportedRun, campaign=imported.id)
    findings = reader.read(Finding, campaign=imported.id)
    modes = reader.read(Mode, campaign=imported.id)
    places = {run.id: ((folder / STATE_FOLDER).resolve() / run.path).resolve() for run in runs}
    shown = [run for run in runs if run.score != 1]
    facts = _read_again(shown, places) if facts is None else facts
    verified: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.dropped is None:
            verified[finding.rollout].append(finding)
    mode_of = {name: mode for mode in modes for name in mode.findings}
    top = Path(os.path.commonpath([place.parent for place in places.values()]))
    repeats, passes = Counter(r.task_id for r in runs), Counter(r.task_id for r in runs if r.score == 1)

    def rank(run: ImportedRun) -> tuple[bool, int]:
        """Members of the largest modes come first, and keep their pictures if the gallery fills up."""
        sizes = [len(mode_of[finding.id].tasks) for finding in verified[run.id] if finding.id in mode_of]
        return run.score is None, -max(sizes, default=0)

    gallery = Gallery(PICTURE_BYTES)
    cases = [
        replace(
            describe_failure(
                run, facts.get(run.id), verified[run.id], imported.analyst == "builtin", gallery
            ),
            place=str(places[run.id].relative_to(top)),
            repeats=repeats[run.task_id],
            passes=passes[run.task_id],
        )
        for run in sorted(shown, key=rank)
    ]
    names = sorted({run.domain for run in runs})
    page = DiagnosisPage(
        imported=imported,
        overall=_tally("All", runs),
        domains=tuple(_tally(name, [run for run in runs if run.domain == name]) for name in names),
        modes=tuple(modes),
        failed=tuple(case for case in cases if case.run.score is not None),
        unscored=tuple(case for case in cases if case.run.score is None),
        dropped=sum(finding.dropped is not None for finding in findings),
        gallery=gallery,
    )
    write_page("diagnosis.html", page, out)


def _read_again(runs: Sequence[ImportedRun], places: Mapping[str, Path]) -> dict[str, RunFacts]:
    found = {
        run.id: replace(again, instruction=run.instruction, feasible=run.feasible)
        for run in runs
        if places[run.id].exists()
        for again in find_runs(places[run.id], max_steps=run.max_steps).runs
        # A runner that resumed has put another attempt there, whose pictures would mislead.
        if (again.episode, len(again.steps), again.score) == (run.episode, run.steps, run.score)
    }
    return dict(zip(found, analyse_all(found.values()), strict=True))


def _tally(name: str, runs: Sequence[ImportedRun]) -> Domain:
    by_task = defaultdict(list)
    for run in runs:
        if run.score is not None:
            by_task[run.task_id].append(run.score)
    scores = [score for task in by_task.values() for score in task]
    mean = fmean(map(fmean, by_task.values())) if by_task else None
    return Domain(name, mean, scores.count(1), len(scores) - scores.count(1), len(runs) - len(scores))
