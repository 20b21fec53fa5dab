"""Commands that read the ledger. They work while a campaign runs."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harvest.api import Campaign
from harvest.cli.options import FILE
from harvest.cli.output import json_option, print_json, print_status, print_table
from harvest.errors import InputError

if TYPE_CHECKING:
    from ledger.analysis import CombinedLedgers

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
    """Query the ledger. A QUERY of - is read from stdin.

    Views: harnesses, rollouts, findings, modes, attempts, predictions, costs.
    """
    from ledger.errors import QueryError

    form = _choose_format(form, out, as_json)
    if query == "-":
        from harvest_core.files import read_stream

        query = read_stream(sys.stdin.buffer, "The query on stdin", "Give one SELECT statement.")
    with _open_ledgers(folder, others, out) as ledgers:
        try:
            _output_rows(ledgers, query, form, out and folder / out)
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
    """List the failure modes, with the number of tasks that each had in each round."""
    from ledger.analysis import to_json_rows

    form = _choose_format(form, out, as_json)
    with _open_ledgers(folder, others, out) as ledgers:
        query = ledgers.modes_query(campaign, all_campaigns)
        if form != "table":
            _output_rows(ledgers, query, form, out and folder / out)
        elif rows := to_json_rows(ledgers.query(query)):
            shown = [name for name in ("ledger", "campaign", "label", "category") if name in rows[0]]
            cells = [[*map(row.get, shown), _format_tasks_by_round(row)] for row in rows]
            print_table([*shown, "tasks by round"], cells)
        else:
            click.echo(
                f"No failure modes are recorded{f' for campaign {campaign}' if campaign else ''}. "
                'A mode needs two tasks that fail alike; `harvest sql "FROM findings"` lists each failure.'
            )


def _format_tasks_by_round(mode: dict[str, Any]) -> str:
    """Return a mode's sizes by round, as in "- > 4 > 1". A dash is a round before it was found."""
    return " > ".join(["-"] * (mode["first_round"] - 1) + [str(size) for size in mode["tasks_by_round"]])


def _choose_format(form: str | None, out: Path | None, as_json: bool) -> str:
    if as_json and form not in (None, "json"):
        raise InputError(f"--json and --format {form} disagree. Give one of them.")
    form = "json" if as_json else form or (out.suffix[1:].lower() if out else "table")
    if out and form not in FORMATS[1:]:
        raise InputError(f"Give --format json, csv or parquet for {out}, or give the file that extension.")
    if form == "parquet" and not out:
        raise InputError("Parquet is written to a file. Name one with --out.")
    return form


def _open_ledgers(folder: Path, others: Sequence[Path], out: Path | None) -> CombinedLedgers:
    """Open the folders' ledgers, each named for its folder, or by its whole path if two names clash."""
    from harvest.config import STATE_FOLDER
    from ledger.analysis import CombinedLedgers
    from ledger.reader import SNAPSHOT

    folders = [place.resolve() for place in (folder, *(folder / other for other in others))]
    for place in folders:
        if not (place / STATE_FOLDER / SNAPSHOT).is_file():
            raise InputError(
                f"There is no ledger in {place}. Pass a campaign's folder to -C and --with, or start a "
                "campaign with `harvest run`."
            )
        if folders.count(place) > 1:
            raise InputError(f"{place} is given twice, which would count its rows twice. Give it once.")
        if out and (folder / out).resolve().is_relative_to((place / STATE_FOLDER).resolve()):
            raise InputError(f"{out} lies in a campaign's state folder. Choose another place with --out.")
    names = [place.name for place in folders]
    states = {p.name if names.count(p.name) == 1 else str(p): p / STATE_FOLDER for p in folders}
    return CombinedLedgers(states)


def _output_rows(ledgers: CombinedLedgers, query: str, form: str, out: Path | None) -> None:
    from ledger.analysis import to_csv, to_json_rows

    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        if form == "parquet":
            ledgers.write_parquet(query, out)
            return
    table = ledgers.query(query)
    if form == "table":
        print_table(table.columns, table.rows)
        return
    text = to_csv(table) if form == "csv" else json.dumps(to_json_rows(table), indent=2) + "\n"
    if out:
        out.write_bytes(text.encode())
    else:
        click.echo(text.encode(), nl=False)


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
