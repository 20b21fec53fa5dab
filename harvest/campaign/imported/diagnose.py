"""`diagnose`: finds and groups the failures in runs that were made elsewhere, with no campaign."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

from gaft import RunFacts, analyse_task
from harvest.campaign.diagnosis import analyse_failures, verified_findings
from harvest.campaign.imported.results import AnalysedRuns
from harvest.config import STATE_FOLDER, Price, RoleSettings, RoleSpec
from harvest.errors import InputError
from harvest.models.registry import StandaloneModel
from harvest.records import digest, to_valid_utf8
from harvest.report.diagnosis import write_diagnosis
from harvest.roles import open_roles
from harvest.roles.clusterer import build_modes
from harvest.roles.view import SearchView, TaskCard, TaskEvidence
from ledger.imports import HARNESS, ROUND, ImportedRun, RunImport, SetupFault
from ledger.records import Finding, Mode, NotAnalysed
from ledger.writer import Ledger

REPORT = "report.html"


@dataclass(frozen=True)
class DiagnoseResult:
    runs: Sequence[ImportedRun]
    findings: Sequence[Finding]
    modes: Sequence[Mode]
    not_analysed: Sequence[NotAnalysed]
    report: Path


def check_arguments(
    folder: Path, out: Path, model: str | None, dollars: float, price: Price | None, max_tokens: int | None
) -> StandaloneModel:
    """Check the options before any frame is read, and return the Analyst's and the Clusterer's model."""
    if not (spec := RoleSpec(model or "builtin")).builtin and spec.model is None:
        raise InputError(
            f"--model {model} names no provider. Use anthropic:NAME, openai:NAME, local:NAME or handoff:DIR."
        )
    return StandaloneModel(spec.model, folder, out, dollars, price, max_tokens=max_tokens)


def diagnose_results(results: AnalysedRuns, out: Path, model: StandaloneModel) -> DiagnoseResult:
    """Write a ledger and a report under `out`. The same runs and model resume, and pay for nothing twice."""
    state, spec = out / STATE_FOLDER, RoleSpec(model.spec or "builtin")
    view = _search_view(results.runs)
    with Ledger(state) as ledger:
        imported = _record_import(ledger, view, results, spec, state)
        number = imported.id
        with model.open_registry(ledger, number) as models:
            roles = open_roles(RoleSettings(analyst=spec, clusterer=spec), models.structured, out)
            analyse_failures(roles.analyst, view, ledger, number, ROUND)
            findings = verified_findings(ledger, number, ROUND)
            modes = ledger.read(Mode, campaign=number)
            if findings and not modes:
                modes = build_modes(roles.clusterer.cluster(findings, ()), findings, (), number, ROUND)
                ledger.add(*modes)
        facts = {name: run for task in view.tasks for name, run in task.runs.items()}
        write_diagnosis(ledger, imported, out, out / REPORT, facts)
        runs, omitted = ledger.read(ImportedRun, campaign=number), ledger.read(NotAnalysed, campaign=number)
        return DiagnoseResult(runs, findings, modes, omitted, out / REPORT)


def _search_view(runs: Sequence[RunFacts]) -> SearchView:
    tasks = []
    for name, repeats in _group_by_task(runs).items():
        instruction = next((each.run.instruction for each in repeats if each.run.instruction), "")
        feasible = all(each.run.feasible is not False for each in repeats)
        card = TaskCard(name, repeats[0].run.domain, instruction, feasible)
        run_ids = tuple(digest(name, n)[:12] for n in range(len(repeats)))
        tasks.append(TaskEvidence(card, run_ids, analyse_task(repeats)))
    scores = [[run.run.score for run in task.facts.runs if run.run.score is not None] for task in tasks]
    mean = fmean([fmean(task) for task in scores if task] or [0])
    return SearchView(HARNESS, "", tuple(tasks), mean, mean)


def _group_by_task(runs: Sequence[RunFacts]) -> dict[str, list[RunFacts]]:
    """Group runs by task id. If two domains use an id for different instructions, keep them apart."""
    instructions: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for run in (facts.run for facts in runs if facts.run.instruction):
        instructions[run.task_id].add((run.domain, run.instruction or ""))
    shared = {
        name for name, pairs in instructions.items() if all(len(set(c)) > 1 for c in zip(*pairs, strict=True))
    }
    repeats = defaultdict(list)
    for facts in runs:
        run = facts.run
        repeats[f"{run.domain}/{run.task_id}" if run.task_id in shared else run.task_id].append(facts)
    return repeats


def _record_import(
    ledger: Ledger, view: SearchView, results: AnalysedRuns, spec: str, state: Path
) -> RunImport:
    """Add the runs to the ledger, unless the last import was of the same runs and model."""
    content = digest(spec, results.warnings, [digest(ascii(task)) for task in view.tasks])
    last = ledger.last(RunImport)
    if last is not None and last.content == content:
        return last
    imported = RunImport(
        id=last.id + 1 if last else 1,
        content=content,
        analyst=spec,
        warnings=results.warnings,
        suspicions=tuple(SetupFault(**asdict(suspicion)) for suspicion in results.suspicions),
    )
    runs = [
        ImportedRun(
            id=name,
            campaign=imported.id,
            domain=task.card.domain,
            task_id=task.card.id,
            repeat=repeat,
            instruction=facts.run.instruction or task.card.instruction or None,
            feasible=facts.run.feasible,
            status=facts.run.status,
            ending=facts.ending,
            score=facts.run.score,
            steps=len(facts.steps),
            max_steps=facts.run.max_steps,
            error=facts.run.error,
            path=to_valid_utf8(os.path.relpath(facts.run.path.resolve(), state.resolve())),
            episode=facts.run.episode,
        )
        for task in view.tasks
        for repeat, (name, facts) in enumerate(task.runs.items())
    ]
    ledger.add(imported, *runs)
    return imported
