"""What `inspect` and `diagnose` print."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from gaft import Run, RunFacts, RunStatus, StepFacts
from gaft.arms import Arm, summarise_scores
from gaft.endings import describe_enders, find_stop
from gaft.languages.idioms import essential_code
from harvest.cli.output import print_json, print_table
from harvest.formatting import counted, percent, printable

if TYPE_CHECKING:
    from harvest.campaign.imported.diagnose import DiagnoseResult
    from harvest.campaign.imported.results import AnalysedRuns
    from harvest.report.changes import ArmComparison, TaskChange

MAX_TASKS_LISTED = 10


def print_inspection(results: AnalysedRuns, as_json: bool) -> None:
    if as_json:
        # One run a line: indenting is many times slower, and no easier to read at this size.
        runs = ",\n".join(map(json.dumps, map(_run_json, results.runs, results.arms)))
        suspicions = json.dumps([asdict(suspicion) for suspicion in results.suspicions])
        click.echo(f'{{"runs": [\n{runs}\n], "warnings": {json.dumps(results.warnings)}, ', nl=False)
        click.echo(f'"suspicions": {suspicions}, "arms": {json.dumps(_arms_json(results))}}}')
        return
    columns = (
        "arm",
        "domain",
        "task",
        "status",
        "score",
        "steps",
        "unchanged",
        "ending",
        "ended by",
        "signals",
    )
    rows = [(arm.name, *_run_row(facts)) for facts, arm in zip(results.runs, results.arms, strict=True)]
    first = 0 if len(set(results.arms)) > 1 else 1
    print_table(columns[first:], (row[first:] for row in rows))
    if len(results.runs) == 1 and (facts := results.runs[0]).steps:
        click.echo()
        if facts.run.instruction:
            _echo(f"Task: {facts.run.instruction}")
        print_table(("step", "action", "screen", "signals"), (_step_row(facts, step) for step in facts.steps))
    if len(results.runs) == 1 and (reason := results.runs[0].stop.reason):
        _echo(f"\n{reason}")
    _echo("\n".join(["", *_summary_lines(results), *_fault_lines(results)]))


def print_diagnosis(results: AnalysedRuns, diagnosed: DiagnoseResult, as_json: bool) -> None:
    if as_json:
        records = {
            "runs": diagnosed.runs,
            "findings": diagnosed.findings,
            "modes": diagnosed.modes,
            "not_analysed": diagnosed.not_analysed,
        }
        print_json(
            {key: [row.model_dump(mode="json") for row in rows] for key, rows in records.items()}
            | {"warnings": results.warnings, "suspicions": [asdict(one) for one in results.suspicions]}
            | {"report": str(diagnosed.report), "arms": _arms_json(results)}
            | {"comparisons": [asdict(each) | {"verdict": each.verdict} for each in diagnosed.comparisons]}
        )
        return
    for line in _fault_lines(results):
        _echo(f"{line}\n")
    for comparison in diagnosed.comparisons:
        _print_comparison(comparison)
    if not any(comparison.main for comparison in diagnosed.comparisons):
        _print_failures(diagnosed)
    _echo("\n".join([*_summary_lines(results), *_advice(results), f"Report: {diagnosed.report}"]))


def _advice(results: AnalysedRuns) -> Iterator[str]:
    """Say how to give what the logs lack. A run that crashed could not take a score."""
    runs = [facts.run for facts in results.runs if facts.run.status is not RunStatus.crashed]
    if runs and all(run.score is None for run in runs):
        yield (
            "No run has a score, so none counts as a failure to explain. Add --scores FILE: a CSV with the "
            "columns task_id and score, or the output of `harvest judge --json`. `harvest inspect` lists the "
            "task ids."
        )
    if runs and not any(run.instruction for run in runs):
        yield "The logs hold no instructions. Add --tasks DIR, a folder of the task files."
    if any(run.max_steps is None and find_stop(run).by == "unknown" for run in runs):
        yield "The logs give no step limit. Add --max-steps N to tell which runs ran out of steps."


def _echo(text: str) -> None:
    click.echo(printable(text))


def _print_failures(diagnosed: DiagnoseResult) -> None:
    if diagnosed.modes:
        status = {finding.id: finding.status for finding in diagnosed.findings}
        rows = [
            (mode.label, len(mode.tasks), "; ".join(f"{n} {text}" for text, n in counts.most_common()))
            for mode in diagnosed.modes
            for counts in [Counter(status[name] for name in mode.findings)]
        ]
        print_table(("mode", "tasks", "findings"), rows)
    elif diagnosed.findings:
        number = {run.id: run.repeat + 1 for run in diagnosed.runs}
        found = [(f.task_id, number[f.rollout], f.step, f.status, f.mechanism) for f in diagnosed.findings]
        print_table(("task", "run", "step", "finding", "mechanism"), found)
    if diagnosed.findings:
        click.echo()


def _print_comparison(comparison: ArmComparison) -> None:
    _echo(f"{comparison.verdict}\n")
    if modes := comparison.modes:
        rows = [
            (m.label, m.category, percent(m.share.before), percent(m.share.after), m.trend) for m in modes
        ]
        print_table(("mode", "category", "before", "after", ""), rows)
        click.echo()
    for word, tasks in (("won", comparison.won), ("lost", comparison.lost)):
        if tasks:
            columns = (f"{counted(len(tasks), 'task')} {word}", "before", "after", "where the runs part")
            print_table(columns, map(_task_change_row, tasks[:MAX_TASKS_LISTED]))
            click.echo(
                f"The report has the other {more}.\n" if (more := len(tasks[MAX_TASKS_LISTED:])) else ""
            )


def _task_change_row(task: TaskChange) -> tuple[object, ...]:
    where = ""
    if parting := task.parting:
        old, new = (_on_one_line(code, 40) for code in (parting.before_action, parting.after_action))
        where = f"step {parting.step}: {old} → {new}"
    return task.task_id, percent(task.before), percent(task.after), where


def _runs_by_arm(results: AnalysedRuns) -> dict[Arm, list[Run]]:
    runs = defaultdict(list)
    for facts, arm in zip(results.runs, results.arms, strict=True):
        runs[arm].append(facts.run)
    return runs


def _by_feasibility(runs: list[Run]) -> dict[str, list[Run]]:
    """A task counts as feasible unless it is known not to be."""
    feasible, infeasible = (
        [run for run in runs if (run.feasible is False) is wanted] for wanted in (False, True)
    )
    return {"feasible": feasible, "infeasible": infeasible}


def _arms_json(results: AnalysedRuns) -> list[dict[str, object]]:
    return [
        asdict(arm)
        | asdict(summarise_scores(runs))
        | {kind: asdict(summarise_scores(some)) for kind, some in _by_feasibility(runs).items()}
        for arm, runs in _runs_by_arm(results).items()
    ]


def _fault_lines(results: AnalysedRuns) -> list[str]:
    return [f"Likely a set-up fault: {one.detail}" for one in results.suspicions]


def _summary_lines(results: AnalysedRuns) -> Iterator[str]:
    by_arm = _runs_by_arm(results)
    for arm, runs in by_arm.items():
        if len(by_arm) > 1:
            yield arm.name + (f" ({arm.settings})" if arm.settings not in arm.name else "")
        indent, kinds = "  " * (len(by_arm) > 1), _by_feasibility(runs)
        yield f"{indent}{_count_outcomes(runs)} {describe_enders(find_stop(run).by for run in runs)}"
        if kinds["infeasible"]:
            yield from (
                f"{indent}On {kind} tasks, {_count_outcomes(some)}" for kind, some in kinds.items() if some
            )


def _count_outcomes(runs: list[Run]) -> str:
    counts = Counter(
        run.status if run.score is None else "passed" if run.score == 1 else "failed" for run in runs
    )
    outcomes, score = ", ".join(f"{n} {what}" for what, n in counts.items()), summarise_scores(runs).score
    return f"{counted(len(runs), 'run')}: {outcomes}." + (
        "" if score is None else f" Score {percent(score)}."
    )


def _run_row(facts: RunFacts) -> tuple[object, ...]:
    run, unchanged = facts.run, sum(step.changed is False for step in facts.steps)
    kinds = Counter(signal.kind for signal in facts.signals)
    signals = ", ".join(f"{kind} {count}" for kind, count in kinds.most_common())
    steps = (len(run.steps), unchanged) if run.steps_known else ("unknown", None)
    return run.domain, run.task_id, run.status, run.score, *steps, facts.ending, facts.stop.by, signals


def _step_row(facts: RunFacts, step: StepFacts) -> tuple[object, ...]:
    signals = ", ".join(signal.kind for signal in facts.signals if signal.step == step.step.number)
    return step.step.number, _on_one_line(essential_code(step.step), 100), step.effect, signals


def _on_one_line(code: str, limit: int) -> str:
    text = "; ".join(line for line in code.splitlines() if line.strip()[:1] != "#")
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def _run_json(facts: RunFacts, arm: Arm) -> dict[str, object]:
    run = facts.run
    return {
        "task_id": run.task_id,
        "domain": run.domain,
        "path": str(run.path),
        "episode": run.episode,
        "instruction": run.instruction,
        "feasible": run.feasible,
        "status": run.status,
        "score": run.score,
        "ending": facts.ending,
        "error": run.error,
        "answer": run.answer,
        "claims_success": run.claims_success,
        "ended_by": facts.stop.by,
        "stop_reason": facts.stop.reason or None,
        "format": run.format,
        "arm": arm.name,
        "guesses": run.guesses,
        "steps_known": run.steps_known,
        "unlogged_turns": run.unlogged_turns,
        "signals": [{"kind": s.kind, "step": s.step, "detail": s.detail} for s in facts.signals],
        "steps": [_step_json(step) for step in facts.steps],
    }


def _step_json(facts: StepFacts) -> dict[str, object]:
    step, change = facts.step, facts.change
    return {
        "step": step.number,
        "turn": step.turn,
        "url": step.url or None,
        "action": essential_code(step),
        "kinds": [action.kind for action in step.actions],
        "points": [(point.x, point.y) for point in step.points],
        "screen": facts.size,
        "changed": facts.changed,
        "off_screen": facts.off_screen,
        "fraction": change and change.fraction,
        "near_action": change and change.near_action,
        "regions": change and [(box.x, box.y, box.width, box.height) for box in change.regions],
        "scroll": change and change.scroll and (change.scroll.x, change.scroll.y),
        "resized": change and change.resized,
    }
