"""`harvest view`."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

import click

from harvest.cli.output import json_option
from harvest.errors import InputError


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any free port.")
@json_option
@click.pass_obj
def view(folder: Path, port: int, as_json: bool) -> None:
    """Browse a campaign or a diagnosis, down to each step.

    It prints an address on this machine, and serves until Ctrl-C. The page follows a running campaign.
    """
    from harvest.campaign.corrections.forms import take_form
    from harvest.config import STATE_FOLDER
    from harvest.report.server import ViewServer
    from ledger.reader import SNAPSHOT

    if not (folder / STATE_FOLDER / SNAPSHOT).is_file():
        raise InputError(
            f"There is no ledger in {folder}. Pass -C DIR with the folder of a campaign that has begun "
            "(`harvest run`), or the one that `harvest diagnose` wrote."
        )
    forms = {"correct": take_form}
    with ViewServer(folder / STATE_FOLDER, port, forms) as server, contextlib.suppress(KeyboardInterrupt):
        click.echo(json.dumps({"url": server.url}) if as_json else server.url)
        server.wait_until_closed()
