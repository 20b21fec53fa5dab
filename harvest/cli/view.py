"""`harvest view`."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harvest.cli.output import json_option
from harvest.errors import InputError

if TYPE_CHECKING:
    from harvest.report.server import FormHandler

FORMS: dict[str, FormHandler] = {}
"""What the viewer's forms do, by the name in their action, /forms/NAME."""


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any free port.")
@json_option
@click.pass_obj
def view(folder: Path, port: int, as_json: bool) -> None:
    """Browse a campaign or a diagnosis, down to each step.

    It prints an address on this machine, and serves until Ctrl-C. The page follows a running campaign.
    """
    from harvest.config import STATE_FOLDER
    from harvest.report.server import ViewServer
    from ledger.reader import SNAPSHOT

    if not (folder / STATE_FOLDER / SNAPSHOT).is_file():
        raise InputError(
            f"There is no ledger in {folder}. Pass -C DIR with the folder of a campaign that has begun "
            "(`harvest run`), or the one that `harvest diagnose` wrote."
        )
    with ViewServer(folder / STATE_FOLDER, port, FORMS) as server, contextlib.suppress(KeyboardInterrupt):
        click.echo(json.dumps({"url": server.url}) if as_json else server.url)
        server.wait_until_closed()
