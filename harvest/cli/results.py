"""Commands for result folders that already exist. They need no campaign and no key."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harvest import standalone
from harvest.cli.options import FOLDER, dollars_option, price_option, scores_option
from harvest.cli.output import json_option

if TYPE_CHECKING:
    from harvest.config import Price


def _reading_options(command: Callable[..., None]) -> Callable[..., None]:
    options: list[Callable[[Any], Any]] = [
        click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path)),
        click.option(
            "--tasks",
            type=click.Path(path_type=Path),
            metavar="DIR",
            help="OSWorld task files, for instructions and feasibility.",
        ),
        click.option(
            "--max-steps", type=click.IntRange(min=1), help="The runs' step limit. Default: from args.json."
        ),
        scores_option,
        click.option("--no-cache", is_flag=True, help="Do not use the cache of frame comparisons."),
        json_option,
        click.pass_obj,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _reading_arguments(
    folder: Path, tasks: Path | None, max_steps: int | None, scores: Path | None, no_cache: bool
) -> dict[str, Any]:
    tasks, scores = tasks and folder / tasks, scores and folder / scores
    return {"tasks": tasks, "max_steps": max_steps, "scores": scores, "cache": not no_cache}


@click.command()
@_reading_options
def inspect(folder: Path, /, paths: tuple[Path, ...], as_json: bool, **reading: Any) -> None:
    """Summarise existing runs, with no model: scores, endings and signals. For one run, list its steps."""
    from harvest.cli.results_output import print_inspection

    roots = (folder / path for path in paths)
    print_inspection(standalone.inspect(*roots, **_reading_arguments(folder, **reading)), as_json)


@click.command()
@click.option("--out", required=True, type=FOLDER, metavar="DIR", help="Where the report and the ledger go.")
@click.option("--model", metavar="SPEC", help="A model as Analyst and Clusterer. Default: the built-in ones.")
@dollars_option
@price_option
@click.option("--max-tokens", type=click.IntRange(min=1), help="The limit on one reply. Default: 16000.")
@_reading_options
def diagnose(
    folder: Path,
    /,
    paths: tuple[Path, ...],
    as_json: bool,
    out: Path,
    model: str | None,
    dollars: float,
    price: Price | None,
    max_tokens: int | None,
    **reading: Any,
) -> None:
    """Explain the failures among existing runs, in a report and a ledger.

    Given two folders of the same tasks, also say what changed from the first to the second.
    """
    from harvest.cli.results_output import print_diagnosis

    diagnosed = standalone.diagnose(
        *(folder / path for path in paths),
        out=folder / out,
        model=model,
        dollars=dollars,
        price=(price.input, price.output) if price else None,
        max_tokens=max_tokens,
        folder=folder,
        **_reading_arguments(folder, **reading),
    )
    print_diagnosis(diagnosed.inspected, diagnosed, as_json)
