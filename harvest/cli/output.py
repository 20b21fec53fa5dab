"""Prints results to stdout, as text for people or JSON for programs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from harvest.formatting import points, printable
from harvest.records import explain_stop

if TYPE_CHECKING:
    from pydantic import BaseModel

    from harvest.campaign.status import SealedStatus, Status
    from ledger.judgings import JudgeSummary
    from ledger.records import RunCounts

NOTHING_PROMOTED = 3

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(data: BaseModel | dict[str, Any]) -> None:
    click.echo(
        json.dumps(data if isinstance(data, dict) else data.model_dump(mode="json"), indent=2, default=str)
    )


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(Text(column), overflow="fold")
    for row in rows:
        table.add_row(*(Text(_format_cell(value)) for value in row))
    console = Console(highlight=False)
    # A pipe has no width, so nothing is wrapped for it.
    (console if console.is_terminal else Console(highlight=False, width=10_000)).print(table)


def print_status(status: Status, as_json: bool) -> None:
    from harvest.campaign.status import spending_text, throughput_text

    if as_json:
        print_json(status.model_dump(mode="json"))
        return
    if status.campaign is None:
        click.echo("No campaign has begun. Start one with `harvest run`.")
        return
    state = f"stopped, as {explain_stop(status.stop_reason)}" if status.stop_reason else "not finished"
    click.echo(f"Campaign {status.campaign} on {status.backbone}: {state}.")
    if status.stop_reason == "no_ideas":
        click.echo(
            "For new ideas, name a capable model under [roles] or add search tasks, then `harvest run "
            "--new`, which reuses the rollouts. `harvest try` tests an edit of your own."
        )
    live = f" ({status.live_rollouts:,} live)" if status.live_rollouts != status.rollouts else ""
    click.echo(
        f"{status.rollouts:,} rollouts{live}, {status.crashed:,} crashed, "
        f"{status.faults:,} infrastructure faults."
    )
    for sentence in status.branches.sentences():
        click.echo(sentence)
    if status.throughput:
        click.echo(throughput_text(status.throughput))
    for cause in status.breakages:
        click.echo(f"Set aside, as the set-up was broken: {printable(cause)}")
    if status.corrections:
        click.echo(f"Corrections in force: {status.corrections:,}. `harvest correct list` shows them.")
    if status.broken_tasks:
        click.echo(f"Tasks marked as broken, which still count in every score: {status.broken_tasks:,}.")
    click.echo(f"{spending_text(status.spending)}\n")
    rows: list[Sequence[object]] = []
    for round in status.rounds:
        scores = f"{round.search:.1%}", f"{round.validation:.1%}"
        rows.append((f"Round {round.round}", *scores, "", "", "", _format_trouble(round.runs)))
        rows += [
            (
                f"  {a.attempt}. {a.title}",
                _format_points(a.search_change),
                _format_points(a.validation_change),
                format_relative_change(a.steps_change),
                format_relative_change(a.cost_change),
                a.decision or "pending",
                _format_trouble(a.runs),
            )
            for a in status.attempts
            if a.round == round.round
        ]
    if rows:
        mark = judged_suffix(status.judged)
        columns = ["", f"search{mark}", f"validation{mark}", "steps", "cost", "decision"]
        columns += ["runs"] if any(row[-1] for row in rows) else []
        print_table(columns, [row[: len(columns)] for row in rows])
    for attempt in status.attempts:
        click.echo(printable(f"\n{attempt.attempt}. {attempt.explanation.splitlines()[0]}"), nl=False)
    click.echo(nl=bool(status.attempts))
    click.echo(
        f"\n{format_sealed_result(status.test)}" if status.test else "\nThe sealed test has not been run."
    )
    print_judge_notice(status.judged)


def judged_suffix(judged: JudgeSummary | None) -> str:
    return " (judged)" if judged else ""


def print_judge_notice(judged: JudgeSummary | None) -> None:
    if judged:
        click.echo(f"\nJudged by {judged.model}. {judged.notice}")


def format_sealed_result(test: SealedStatus) -> str:
    low, high = test.interval
    text = (
        f"Sealed test{judged_suffix(test.judged)}, {test.tasks} tasks: "
        f"seed {test.seed:.1%}, selected {test.selected:.1%}. "
        f"Gain {_format_points(test.gain)} points "
        f"(95% interval {_format_points(low)} to {_format_points(high)}, over {test.domains} domains)."
    )
    if test.runs:
        text += f" {test.runs}."
    if test.seen_tasks:
        text += f" Sealed tasks left out, as an earlier search or training had used them: {test.seen_tasks}."
    if test.corrections:
        text += f" {test.corrections.notice}"
    if test.unresolved:
        text += (
            f" {test.unresolved} rollouts met faults and count against the gain; `harvest test` retries them."
        )
    return text + (
        f" Earlier openings of this seal: {test.earlier_openings}." if test.earlier_openings else ""
    )


def format_relative_change(change: float | None) -> str:
    return "" if change is None else f"{round(100 * change):+d}%"


def _format_trouble(runs: RunCounts | None) -> str:
    counts = {"crashed": runs.crashed, "cut off": runs.cut_off, "left out": runs.left_out} if runs else {}
    found = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    return f"{found} of {runs.total:,}" if runs and found else ""


def _format_points(change: float | None) -> str:
    return "" if change is None else points(change)


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    text = f"{value:.4g}" if isinstance(value, float) and abs(value) < 1000 else str(value)
    return printable(text)
