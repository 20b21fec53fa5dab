"""The commands of `correct`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from harvest.cli.output import json_option, print_json, print_table
from harvest.formatting import moment, printable


@click.group(
    epilog="""\b
Examples:
  harvest correct reject 3fa9c2d41b07 --reason "The click did land."
  harvest correct merge no_effect repeat
  harvest correct note "Never remove an option outright."
  harvest correct list"""
)
def correct() -> None:
    """Correct findings, modes and tasks, or leave the Engineer a note.

    It works while a campaign runs, whose next attempt respects it, and on a diagnosis. No score changes.
    """


def _command(name: str, *, reason: bool = True) -> Callable[[Callable[..., None]], click.Command]:
    """Make a subcommand with the options that every correction has."""

    def decorate(function: Callable[..., None]) -> click.Command:
        command = correct.command(name)(click.pass_obj(function))
        if reason:
            click.option("--reason", "text", metavar="TEXT", help="Why, for those who read it.")(command)
        click.option("--author", metavar="NAME", help="Default: your login name.")(command)
        return json_option(command)

    return decorate


def _record(folder: Path, kind: str, as_json: bool, **fields: Any) -> None:
    from harvest.campaign import corrections

    receipt = corrections.correct(folder, kind, **fields)
    if as_json:
        print_json(receipt.correction.model_dump(mode="json") | {"notices": receipt.notices})
        return
    undo = "" if kind == "undo" else f" To take it back: harvest correct undo {receipt.correction.id}"
    click.echo(printable("\n".join([receipt.summary + undo, *receipt.notices])))


@_command("reject")
@click.argument("subject", metavar="FINDING")
def _reject(folder: Path, **options: Any) -> None:
    """Take a wrong finding out of the evidence."""
    _record(folder, "reject", **options)


@_command("amend")
@click.argument("subject", metavar="FINDING")
@click.option("--mechanism", metavar="TEXT", help="Why the run failed.")
@click.option("--counterfactual", metavar="TEXT", help="What the agent should have done.")
@click.option("--did", metavar="TEXT", help="What the agent did.")
@click.option("--machine", metavar="TEXT", help="What the machine did in answer.")
@click.option("--explains", type=click.Choice(["cause", "symptom", "unknown"]), help="What it names.")
@click.option("--mode", "to_mode", metavar="MODE", help="The mode in which it belongs.")
def _amend(folder: Path, **options: Any) -> None:
    """Rewrite a finding, or move it to another mode."""
    _record(folder, "amend", **options)


@_command("rename")
@click.argument("subject", metavar="MODE")
@click.argument("label")
def _rename(folder: Path, **options: Any) -> None:
    """Give a mode another label."""
    _record(folder, "rename", **options)


@_command("merge")
@click.argument("subject", metavar="MODE")
@click.argument("to_mode", metavar="INTO")
def _merge(folder: Path, **options: Any) -> None:
    """Make the first mode part of the second."""
    _record(folder, "merge", **options)


@_command("mute")
@click.argument("subject", metavar="MODE")
def _mute(folder: Path, **options: Any) -> None:
    """Keep counting a mode, and write no patch for it."""
    _record(folder, "mute", **options)


@_command("broken")
@click.argument("subject", metavar="TASK")
def _broken(folder: Path, **options: Any) -> None:
    """Take a broken task out of the evidence. It still counts in scores."""
    _record(folder, "broken", **options)


@_command("note", reason=False)
@click.argument("text")
def _note(folder: Path, text: str, **options: Any) -> None:
    """Leave the Engineer a note. A TEXT of - is read from stdin."""
    from harvest_core.files import read_stream

    if text == "-":
        text = read_stream(sys.stdin.buffer, "The note on stdin", "Give the note's words.")
    _record(folder, "note", text=text, **options)


@_command("turn-down")
@click.argument("subject", metavar="ATTEMPT")
def _turn_down(folder: Path, **options: Any) -> None:
    """Turn a patch down for good. The Engineer is told the reason."""
    _record(folder, "turn_down", **options)


@_command("undo")
@click.argument("subject", metavar="CORRECTION")
def _undo(folder: Path, **options: Any) -> None:
    """Take a correction back."""
    _record(folder, "undo", **options)


@correct.command("list")
@json_option
@click.pass_obj
def _list(folder: Path, as_json: bool) -> None:
    """List the corrections, with their authors and times."""
    from harvest.api import Campaign
    from ledger.corrections import correction_details, describe_correction
    from ledger.records import Correction

    rows = Campaign(folder).corrections()
    if as_json:
        print_json({"corrections": rows})
        return
    table = []
    for row in rows:
        mark, each = "(undone) " * row.pop("undone"), Correction(**row)
        what = " ".join([mark + describe_correction(each), *correction_details(each)])
        table.append((each.id, moment(each.recorded_at), each.author, what))
    if table:
        print_table(["id", "when", "author", "correction"], table)
    else:
        click.echo("Nothing has been corrected. `harvest correct --help` says what can be.")
