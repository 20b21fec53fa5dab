"""`harvest clean`, which frees a campaign's disk space."""

from pathlib import Path

import click

from harvest.cli.output import json_option, print_json


@click.command()
@click.option("--dry-run", is_flag=True, help="Say what would be freed, and change nothing.")
@json_option
@click.pass_obj
def clean(folder: Path, dry_run: bool, as_json: bool) -> None:
    """Delete the screenshots that nothing needs any more.

    Every score and log stays, and so do the screenshots of cited evidence, of the sealed test, and of runs
    that may yet be diagnosed. Run `export` first if you want the runs of rejected patches as training data.
    """
    from rich.filesize import decimal

    from harvest.campaign.clean import clean_campaign

    result = clean_campaign(folder, dry_run=dry_run)
    if as_json:
        print_json(result.model_dump(mode="json"))
        return
    if not (result.freed_bytes or result.files or result.duplicates):
        click.echo("There is nothing to free.")
    else:
        click.echo(f"{'Would free' if dry_run else 'Freed'} {decimal(result.freed_bytes)}.")
    if result.rollouts:
        click.echo(
            f"  Frames of {result.rollouts:,} rollouts, in {result.files:,} files: validation runs, and "
            "uncited runs of rejected patches or past epochs."
        )
    if result.duplicates:
        click.echo(f"  Copies of identical frames, replaced by links: {result.duplicates:,}.")
    click.echo(f"Kept: every score and log, and the frames of {result.kept:,} rollouts.")
