"""The command `set-aside`."""

from __future__ import annotations

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harvest.api import Campaign
from harvest.cli.output import json_option, print_json
from harvest.formatting import counted

if TYPE_CHECKING:
    from harvest.campaign.set_aside import SetAside


def _parse_time(context: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if (time := datetime.fromisoformat(text.strip())).tzinfo:
            return time.astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    raise click.BadParameter(
        f"{text!r} is not a time with its zone. Write 2026-03-01T14:30+01:00, or 2026-03-01T13:30Z for UTC, "
        "which the ledger's times are in."
    )


@click.command("set-aside")
@click.option("--since", required=True, metavar="TIME", callback=_parse_time, help="When the set-up broke.")
@click.option("--until", metavar="TIME", callback=_parse_time, help="When it worked again. Default: now.")
@click.option("--domain", help="The only domain that was broken. Default: all.")
@click.option("--reason", default="no reason was given.", help="What was broken, for `status`.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@json_option
@click.pass_obj
def set_aside(
    folder: Path,
    since: datetime,
    until: datetime | None,
    domain: str | None,
    reason: str,
    yes: bool,
    as_json: bool,
) -> None:
    """Take the runs made while the set-up was broken out of every score.

    Repair the set-up first. Passes and failures go alike, with the decisions and results that rested on them.
    A TIME is such as 2026-03-01T14:30+01:00, or 2026-03-01T13:30Z.
    """

    def confirm(planned: SetAside) -> None:
        if not yes:
            question = f"This sets aside {_describe(planned)} It cannot be undone. Go on?"
            click.confirm(question, abort=True, err=True)

    result = Campaign(folder).set_aside(since, until, domain=domain, reason=reason, confirm=confirm)
    if as_json:
        print_json(result)
    elif result.runs:
        click.echo(f"Set aside {_describe(result)} Repeat your commands to play them again.")
    else:
        click.echo("No run that still counts was played in that period. Nothing has changed.")


def _describe(result: SetAside) -> str:
    text = f"{counted(result.runs, 'run')}, of which {result.passed:,} passed."
    if result.attempts:
        text += f" The decisions on these attempts are withdrawn: {', '.join(map(str, result.attempts))}."
    if result.search_reopened:
        text += " The search is open again."
    return text + (" The sealed result is withdrawn." if result.test_withdrawn else "")
