"""Commands that read the ledger. They work while a campaign runs."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from harvest.api import Campaign
from harvest.cli.options import FILE
from harvest.cli.output import json_option, print_json, print_status, print_table
from harvest.errors import InputError
from harvest.formatting import printable

FORMATS = ("table", "json", "csv", "parquet")


@click.command()
@json_option
@click.pass_obj
def status(folder: Path, as_json: bool) -> None:
    """Show the campaign's progress, scores and spending."""
    from harvest.config import FILE_NAME

    current = Campaign(folder).status()
    if current.campaign is None and not as_json and not (folder / FILE_NAME).exists():
        click.echo("This folder holds no campaign. Read a diagnosis with `report`, `modes` or `sql`.")
    else:
        print_status(current, as_json)


def _add_query_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that `sql` and `modes` share: which ledgers to read, and how to output the rows."""
    options = [
        click.option(
            "--with",
            "others",
            multiple=True,
            metavar="DIR",
            type=click.Path(path_type=Path),
            help="Another campaign's folder, to query together with this one. May be repeated.",
        ),
        click.option(
            "--format", "form", type=click.Choice(FORMATS), help="Default: --out's extension, else table."
        ),
        click.option("--out", type=FILE, help="Write to this file."),
        json_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("query")
@_add_query_options
@click.pass_obj
def sql(
    folder: Path, query: str, others: Sequence[Path], form: str | None, out: Path | None, as_json: bool
) -> None:
    """Query the ledger, for a table, JSON, CSV or Parquet.

    A QUERY of - is read from stdin. The main views are mode_costs, regressions, tasks, decisive_steps, steps,
    findings, rollouts and attempts. "SHOW TABLES" lists all, and "DESCRIBE steps" a view's columns.
    """
    from ledger.errors import QueryError

    form = _choose_format(form, out, as_json)
    if query == "-":
        from harvest_core.files import read_stream

        query = read_stream(sys.stdin.buffer, "The query on stdin", "Give one SELECT statement.")
    try:
        _output_rows(_folders(folder, others), query, form, out and folder / out)
    except QueryError as error:
        if re.search("[\u2018\u2019\u201c\u201d]", query):
            raise QueryError(f"{error}\nReplace the query's curly quotes with straight ones.") from error
        raise


@click.command()
@click.option("--campaign", type=click.IntRange(min=1), help="Default: the last campaign that has modes.")
@click.option("--all", "all_campaigns", is_flag=True, help="List the modes of every campaign.")
@_add_query_options
@click.pass_obj
def modes(
    folder: Path,
    campaign: int | None,
    all_campaigns: bool,
    others: Sequence[Path],
    form: str | None,
    out: Path | None,
    as_json: bool,
) -> None:
    """List the failure modes, with the points of score that each costs and how that has changed."""
    from harvest.campaign.queries import open_ledgers
    from ledger.analysis import modes_query, to_json_rows

    form, folders = _choose_format(form, out, as_json), _folders(folder, others)
    query = modes_query(campaign, all_campaigns, several=bool(others), unexplained=form == "table")
    if form != "table":
        _output_rows(folders, query, form, out and folder / out)
        return
    with open_ledgers(folders) as ledgers:
        rows = to_json_rows(ledgers.query(query))
    if rows:
        _print_modes(rows)
    if not any(row["id"] for row in rows):
        click.echo(
            f"No failure modes are recorded{f' for campaign {campaign}' if campaign else ''}. "
            'A mode needs two tasks that fail alike; `harvest sql "FROM findings"` lists each failure.'
        )


def _print_modes(rows: Sequence[dict[str, Any]]) -> None:
    """Print the modes, the dearest first. A diagnosis has arms in place of rounds."""
    places = [name for name in ("ledger", "campaign") if len({row.get(name) for row in rows}) > 1]
    arms = dict.fromkeys(" > ".join(row["arms"]) for row in rows if row["arms"])
    by = "by arm" if all(row["arms"] for row in rows) else "by round"

    def sizes(row: dict[str, Any]) -> Any:
        return row["tasks_by_arm" if row["arms"] and row["id"] else "tasks_by_round"]

    columns = [*places, "id", "label", "points", f"points {by}", f"tasks {by}"]
    cells = [
        [
            *map(row.get, places),
            row["id"],
            row["label"] + (" (muted)" if row["muted"] else ""),
            "" if row["points"] is None else f"{row['points']:.1f}",
            _format_by_round(row, [f"{points:.1f}" for points in row["points_by_round"] or ()]),
            _format_by_round(row, [str(size) for size in sizes(row)]),
        ]
        for row in rows
    ]
    print_table(columns, cells)
    for names in arms:
        click.echo(printable(f"Arms: {names}"))


def _format_by_round(mode: dict[str, Any], figures: list[str]) -> str:
    """Return a mode's figures by round, as in "- > 4 > 1". A dash is a round before it was found."""
    earlier = 0 if mode["arms"] else mode["first_round"] - 1
    return " > ".join(["-"] * earlier + figures) if figures else ""


def _choose_format(form: str | None, out: Path | None, as_json: bool) -> str:
    if as_json and form not in (None, "json"):
        raise InputError(f"--json and --format {form} disagree. Give one of them.")
    form = "json" if as_json else form or (out.suffix[1:].lower() if out else "table")
    if out and form not in FORMATS[1:]:
        raise InputError(f"Give --format json, csv or parquet for {out}, or give the file that extension.")
    if form == "parquet" and not out:
        raise InputError("Parquet is written to a file. Name one with --out.")
    return form


def _folders(folder: Path, others: Sequence[Path]) -> list[Path]:
    return [folder, *(folder / other for other in others)]


def _output_rows(folders: Sequence[Path], query: str, form: str, out: Path | None) -> None:
    from harvest.campaign.queries import open_ledgers, to_text, write_rows

    if out:
        write_rows(folders, query, out, form)
        return
    with open_ledgers(folders, query) as ledgers:
        table = ledgers.query(query)
    if form == "table":
        print_table(table.columns, table.rows)
    else:
        click.echo(to_text(table, form).encode(), nl=False)


@click.command()
@click.option("--out", type=FILE, default="report.html", show_default=True)
@json_option
@click.pass_obj
def report(folder: Path, out: Path, as_json: bool) -> None:
    """Write the campaign as one HTML file."""
    Campaign(folder).report(folder / out)
    if as_json:
        print_json({"report": str(folder / out)})
    else:
        click.echo(folder / out)
