"""`harvest export`, which writes a campaign's runs as training data."""

from pathlib import Path

import click

from harvest.cli.output import json_option, print_json


@click.command()
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="A new folder, or an earlier export to replace.",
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
    from harvest.campaign.export import export_runs

    manifest = export_runs(folder, folder / out, screens=screens, judged=judged)
    if as_json:
        print_json(manifest.model_dump(mode="json"))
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
