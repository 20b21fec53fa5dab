"""`diagnose`: finds and groups the failures in runs that were made elsewhere, with no campaign."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from gaft import Run, RunFacts, analyse_task
from gaft.arms import Arm, Settings, settings_of, summarise_scores
from harvest.campaign.corrections.guidance import without_broken_tasks
from harvest.campaign.diagnosis import analyse_failures, in_original_words, latest_modes, verified_findings
from harvest.campaign.imported.results import AnalysedRuns
from harvest.campaign.stored_steps import store_steps
from harvest.config import STATE_FOLDER, Price, RoleSettings, RoleSpec
from harvest.errors import InputError
from harvest.models.registry import StandaloneModel
from harvest.records import digest, to_valid_utf8
from harvest.report.changes import ArmComparison
from harvest.report.diagnosis import write_diagnosis
from harvest.roles import Clusterer, open_roles
from harvest.roles.clusterer import build_modes
from harvest.roles.view import SearchView, TaskCard, TaskEvidence
from ledger.corrections import read_corrections
from ledger.imports import HARNESS, ROUND, ImportedArm, ImportedRun, RunImport, SetupFault
from ledger.records import Finding, Mode, NotAnalysed, OriginalMode
from ledger.steps import readable_without_steps
from ledger.writer import Ledger

REPORT = "report.html"


@dataclass(frozen=True)
class DiagnoseResult:
    runs: Sequence[ImportedRun]
    findings: Sequence[Finding]
    modes: Sequence[Mode]
    not_analysed: Sequence[NotAnalysed]
    report: Path
    comparisons: Sequence[ArmComparison]
    inspected: AnalysedRuns
    """The runs' facts, as `inspect` gives them."""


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
    names = _name_tasks(results)
    # Each set of repeats is analysed by itself, as a round, so no run is held against another model's.
    repeats: dict[Settings, list[tuple[str, RunFacts]]] = defaultdict(list)
    for name, each in zip(names, results.runs, strict=True):
        repeats[settings_of(each.run)].append((name, each))
    views = {number: _search_view(runs, number) for number, runs in enumerate(repeats.values(), ROUND)}
    with Ledger(state) as ledger:
        imported = _record_import(ledger, [*views.values()], results, spec, state)
        number = imported.id
        with model.open_registry(ledger, number) as models:
            roles = open_roles(RoleSettings(analyst=spec, clusterer=spec), models.structured, out)
            for round, view in views.items():
                sound = without_broken_tasks(view, read_corrections(ledger))
                analyse_failures(roles.analyst, sound, ledger, number, round)
            findings = [finding for round in views for finding in verified_findings(ledger, number, round)]
            if findings and not ledger.count(Mode, campaign=number):
                ledger.add(*_find_modes(roles.clusterer, findings, ledger, number))
            modes = ledger.read(Mode, campaign=number)
        facts = {
            name: run for view in views.values() for task in view.tasks for name, run in task.runs.items()
        }
        unstored = readable_without_steps(ledger, state)
        store_steps(ledger, state, ((number, name, facts[name].run) for name in unstored))
        comparisons = write_diagnosis(ledger, imported, out, out / REPORT, facts)
        runs, omitted = ledger.read(ImportedRun, campaign=number), ledger.read(NotAnalysed, campaign=number)
        return DiagnoseResult(runs, findings, modes, omitted, out / REPORT, comparisons, results)


def _find_modes(clusterer: Clusterer, findings: Sequence[Finding], ledger: Ledger, number: int) -> list[Mode]:
    """Group the findings. Of an earlier import's modes, only those that people corrected are known."""
    named = [name for c in read_corrections(ledger).standing for name in (c.subject, c.to_mode) if name]
    earlier, shown = (latest_modes(ledger.read(kind, id=named), number) for kind in (OriginalMode, Mode))
    groups = in_original_words(clusterer.cluster(findings, shown), earlier, shown)
    return build_modes(groups, findings, earlier, number, ROUND)


def _search_view(runs: Sequence[tuple[str, RunFacts]], round: int) -> SearchView:
    by_task = defaultdict(list)
    for name, facts in runs:
        by_task[name].append(facts)
    tasks = []
    for name, repeats in by_task.items():
        instruction = next((each.run.instruction for each in repeats if each.run.instruction), "")
        feasible = all(each.run.feasible is not False for each in repeats)
        first = repeats[0].run
        card = TaskCard(
            name, first.domain, instruction, feasible, first.setup.steps, first.setup.applications
        )
        run_ids = tuple(digest(name, n, round)[:12] for n in range(len(repeats)))
        tasks.append(TaskEvidence(card, run_ids, analyse_task(repeats)))
    mean = summarise_scores([facts.run for _, facts in runs]).score or 0
    return SearchView(HARNESS, "", tuple(tasks), mean, mean)


def _name_tasks(results: AnalysedRuns) -> list[str]:
    """Name each run's task by its id, and by its domain too if two domains mean different tasks by it."""
    by_id: dict[str, list[tuple[Run, Arm]]] = defaultdict(list)
    for facts, arm in zip(results.runs, results.arms, strict=True):
        by_id[facts.run.task_id].append((facts.run, arm))
    shared = {name for name, runs in by_id.items() if _are_different_tasks(runs)}
    runs = (facts.run for facts in results.runs)
    return [f"{run.domain}/{run.task_id}" if run.task_id in shared else run.task_id for run in runs]


def _are_different_tasks(runs: Sequence[tuple[Run, Arm]]) -> bool:
    if told := {(run.domain, run.instruction) for run, _ in runs if run.instruction}:
        return all(len(set(column)) > 1 for column in zip(*told, strict=True))
    # With no instruction, a folder may be a repeat's. One that each arm has is taken for a domain's.
    arms_by_domain = Counter(domain for domain, _ in {(run.domain, arm) for run, arm in runs})
    return sum(count > 1 for count in arms_by_domain.values()) > 1


def _record_import(
    ledger: Ledger, views: Sequence[SearchView], results: AnalysedRuns, spec: str, state: Path
) -> RunImport:
    """Add the runs to the ledger, unless the last import was of the same runs and model."""
    tasks = [task for view in views for task in view.tasks]
    content = digest(spec, results.warnings, ascii(results.arms), [digest(ascii(task)) for task in tasks])
    last = ledger.last(RunImport)
    if last is not None and last.content == content:
        return last
    imported = RunImport(
        id=last.id + 1 if last else 1,
        content=content,
        analyst=spec,
        warnings=results.warnings,
        suspicions=tuple(SetupFault(**asdict(suspicion)) for suspicion in results.suspicions),
        arms=tuple(ImportedArm(**asdict(arm)) for arm in dict.fromkeys(results.arms)),
    )
    arm_of = {id(facts): arm.name for facts, arm in zip(results.runs, results.arms, strict=True)}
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
            arm=arm_of[id(facts)],
            ended_by=facts.stop.by,
            stop_reason=facts.stop.reason,
        )
        for task in tasks
        for repeat, (name, facts) in enumerate(task.runs.items())
    ]
    ledger.add(imported, *runs)
    return imported
