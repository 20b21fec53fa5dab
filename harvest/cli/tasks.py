"""Commands for people who write task files."""

from dataclasses import asdict
from pathlib import Path

import click

from harvest.cli.output import json_option, print_json


@click.group()
def tasks() -> None:
    """Work with the task files of a web application or the desktop."""


@tasks.command("check")
@click.argument("source", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@click.option("--only", multiple=True, metavar="NAME", help="A task, file or domain. May be repeated.")
@click.option("--workers", type=click.IntRange(1, 64), default=2, show_default=True, help="Tasks at once.")
@click.option(
    "--screenshots",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for the last screen of each solution.",
)
@json_option
@click.pass_obj
def _check_tasks(
    folder: Path,
    source: Path | None,
    only: tuple[str, ...],
    workers: int,
    screenshots: Path | None,
    as_json: bool,
) -> None:
    """Test the verifiers of a web campaign's tasks, of the desktop tasks in DIR, or of the shipped ones.

    The untouched state and the near miss must fail, and the reference solution must pass.
    """
    from harvest.campaign.task_proofs import prove_tasks

    if screenshots is not None:
        (screenshots := folder / screenshots).mkdir(parents=True, exist_ok=True)
    proofs = []
    for proof in prove_tasks(folder, source, only, workers, screenshots):
        proofs.append(proof)
        detail = "; ".join(proof.problems) or f"the near miss fails: {proof.near_miss_fails_because:.80}"
        mark = "FAIL" if proof.problems else "ok  "
        click.echo(f"{mark}  {proof.domain}/{proof.task_id}: {detail}", err=as_json)
    proved = sum(not proof.problems for proof in proofs)
    if as_json:
        print_json({"tasks": [{"proved": not proof.problems, **asdict(proof)} for proof in proofs]})
    else:
        click.echo(f"\n{proved} of {len(proofs)} verifiers are proved.")
    raise SystemExit(0 if proved == len(proofs) else 1)
