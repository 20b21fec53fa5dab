"""The `replay` command."""

from __future__ import annotations

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harvest.api import Campaign
from harvest.cli.options import FOLDER
from harvest.cli.output import json_option, print_json, print_table
from harvest.formatting import counted, printable

if TYPE_CHECKING:
    from harvest.campaign.replay import ReplayedRun, ReplayResult

MAX_LINES = 12
COLUMN_CHARS = 70


@click.command()
@click.option("--harness", required=True, type=FOLDER, help="The edited harness's folder.")
@click.option("--against", type=FOLDER, help="The harness whose runs to replay. Default: the best so far.")
@click.option(
    "--show",
    type=click.IntRange(min=0),
    default=3,
    show_default=True,
    help="How many tasks' differences to print side by side.",
)
@json_option
@click.pass_obj
def replay(folder: Path, harness: Path, against: Path | None, show: int, as_json: bool) -> None:
    """Show which recorded search runs your edit changes, and how. It uses no environment and no model."""
    result = Campaign(folder).replay(folder / harness, against=against and folder / against)
    if as_json:
        print_json(result)
    else:
        _print_result(result, show)


def _print_result(result: ReplayResult, show: int) -> None:
    changed = [run for run in result.runs if run.outcome == "changed"]
    by_task = defaultdict(list)
    for run in changed:
        by_task[run.task_id].append(run)
    if changed:
        rows = [
            (
                task,
                len(runs),
                ", ".join(f"{run.score:g}" for run in runs),
                ", ".join(str(run.diverges_at) for run in runs),
                ", ".join(dict.fromkeys(str(run.output) for run in runs)),
            )
            for task, runs in by_task.items()
        ]
        print_table(("task", "changed runs", "their scores", "at step", "what differs"), rows)
    for run, *_ in list(by_task.values())[:show]:
        _print_difference(run)
    failed = sum(run.score < 1 for run in changed)
    click.echo(
        "\n" * bool(changed)
        + f"The edit changes {len(changed):,} of {counted(len(result.runs), 'search run')} of "
        + f"{result.incumbent[:8]}"
        + (f": {failed:,} that failed and {len(changed) - failed:,} that passed." if changed else ".")
    )
    unusable = [run for run in result.runs if run.outcome == "unreplayable"]
    for reason, count in Counter(run.reason for run in unusable).most_common(3):
        click.echo(printable(f"Not replayed, as {reason}: {counted(count, 'run')}."))
    if example := next((run for run in unusable if run.output), None):
        _print_difference(example)


def _print_difference(run: ReplayedRun) -> None:
    click.echo(printable(f"\n{run.task_id}, repeat {run.repeat}: the {run.output} at step {run.diverges_at}"))
    rows = list(_differing_lines(run.old or "", run.new or ""))
    more = [("", f"({len(rows) - MAX_LINES} more lines; --json has all)", "")] if rows[MAX_LINES:] else []
    print_table(("", "recorded", "now"), rows[:MAX_LINES] + more)


def _differing_lines(old: str, new: str) -> Iterator[tuple[str, str, str]]:
    """Yield a mark and two lines for each that differs, and for one line of context on each side."""
    before, after = old.splitlines(), new.splitlines()
    for group in difflib.SequenceMatcher(None, before, after, autojunk=False).get_grouped_opcodes(1):
        for change, i, j, k, m in group:
            for left, right in zip_longest(before[i:j], after[k:m], fillvalue=""):
                yield ("" if change == "equal" else "*", *_around_difference(left, right))


def _around_difference(left: str, right: str) -> tuple[str, str]:
    """Shorten two long lines to the part where they begin to differ."""
    same = next((n for n, (a, b) in enumerate(zip_longest(left, right)) if a != b), 0)
    start = max(0, same - COLUMN_CHARS // 3) if max(len(left), len(right)) > COLUMN_CHARS else 0

    def shorten(line: str) -> str:
        return (
            "…" * bool(start) + line[start : start + COLUMN_CHARS] + "…" * (len(line) > start + COLUMN_CHARS)
        )

    return shorten(left), shorten(right)
