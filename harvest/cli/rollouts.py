"""Commands on a campaign's stored rollouts: `clean` and `export`."""

from pathlib import Path

import click

from harvest.api import Campaign
from harvest.cli.options import FOLDER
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

    result = Campaign(folder).clean(dry_run=dry_run)
    if as_json:
        print_json(result)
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


@click.command()
@click.option(
    "--out", required=True, type=FOLDER, metavar="DIR", help="A new folder, or an earlier export to replace."
)
@click.option(
    "--screens",
    type=click.IntRange(min=1),
    default=4,
    show_default=True,
    help="The most screenshots in one training row.",
)
@click.option("--judged", is_flag=True, help="Include runs that a judge scored, marked as not verified.")
@json_option
@click.pass_obj
def export(folder: Path, out: Path, screens: int, judged: bool, as_json: bool) -> None:
    """Write the runs of search tasks as training data."""
    manifest = Campaign(folder).export(folder / out, screens=screens, judged=judged)
    if as_json:
        print_json(manifest)
        return
    click.echo(
        f"Exported to {folder / out}. Runs: {manifest.runs:,}. Search tasks: {len(manifest.tasks):,}.\n"
        f"Rows: {manifest.train:,} in train.jsonl, {manifest.groups:,} in groups.jsonl, "
        f"{manifest.grounding:,} in grounding.jsonl. Images: {manifest.images:,}."
    )
    if manifest.judged_runs:
        click.echo(f"Runs that are judged, and so not verified: {manifest.judged_runs:,}.")
    for reason, count in manifest.left_out.items():
        click.echo(f"Left out, runs {reason}: {count:,}.")
