"""The `train` command."""

from __future__ import annotations

import math
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from harvest.api import Campaign
from harvest.arguments import TrainingMethod
from harvest.cli.options import FILE, FOLDER
from harvest.cli.output import json_option, print_json
from harvest.formatting import counted, duration, printable

if TYPE_CHECKING:
    from harvest.training.card import TrainingCard

_COUNT = click.IntRange(min=1)


def _refuse_nan(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise click.BadParameter("It must be a number.")
    return value


@click.command()
@click.option("--out", required=True, type=FOLDER, metavar="DIR", help="A new folder for the trained model.")
@click.option(
    "--method",
    type=click.Choice(get_args(TrainingMethod)),
    default="sft",
    show_default=True,
    help="Imitate verified runs, learn from new episodes, add a choice head, or distil a judge.",
)
@click.option("--base", metavar="SPEC", help="The local: or vllm: model to train. Default: the backbone.")
@click.option("--epochs", type=_COUNT, help="Passes over the examples (3), or rounds of GRPO (4).")
@click.option(
    "--learning-rate",
    type=click.FloatRange(0, 1, min_open=True),
    callback=_refuse_nan,
    help="Default: one that suits the method and the model.",
)
@click.option(
    "--hold-out",
    type=click.FloatRange(0, 0.5),
    callback=_refuse_nan,
    metavar="SHARE",
    help="The share of the search tasks that only measure the loss. Default: 0.1.",
)
@click.option(
    "--repeats", type=click.IntRange(min=2), help="GRPO's runs of each task in a round. Default: 4."
)
@click.option("--limit", type=_COUNT, help="The most runs to use, or to play in a round of GRPO.")
@click.option(
    "--judge",
    multiple=True,
    type=FILE,
    metavar="CALIBRATION",
    help="A teacher for --method judge, or the judge whose step labels add to GRPO's reward.",
)
@json_option
@click.pass_obj
def train(folder: Path, /, out: Path, as_json: bool, **options: Any) -> None:
    """Train a model on the runs of search tasks. The same command resumes."""
    card = Campaign(folder).train(folder / out, **options)
    if as_json:
        print_json(card)
    else:
        click.echo(
            printable("\n".join([*_summary(card, folder / out), _next_step(card, folder, out, options)]))
        )


def _summary(card: TrainingCard, place: Path) -> list[str]:
    lines = [f"Trained in {duration(card.seconds)} on {card.data_text}, and written to {place}."]
    lines += [f"Left out, runs {reason}: {count:,}." for reason, count in card.left_out.items()]
    if card.loss_before is not None and card.loss_after is not None:
        lines.append(
            f"Loss on {counted(len(card.held_out_tasks), 'other search task')}: "
            f"{card.loss_before:.3f} before, {card.loss_after:.3f} after."
        )
    if card.scores:
        lines.append(f"Score in each round, before its update: {', '.join(f'{s:.1%}' for s in card.scores)}.")
    return lines


def _next_step(card: TrainingCard, folder: Path, out: Path, options: dict[str, Any]) -> str:
    from harvest.config import ModelSpec, read_config
    from harvest.judge.calibration import read_calibration
    from harvest.training.judging import PROMPT_FILE

    spec = f"{'local' if card.method == 'head' else ModelSpec(card.base).provider}:{out}"
    words = ["compare", "--backbone", read_config(folder).backbone.model, "--backbone", spec]
    if card.method == "judge":
        mode = read_calibration(folder / options["judge"][0]).design.mode
        words = ["judge", "RUNS", "--calibrate", "--calibration", f"{out}.json", "--model", spec]
        words += ["--mode", mode, "--prompt", str(out / PROMPT_FILE)]
    return f"To measure it: {shlex.join(['harvest', *['-C', str(folder)] * (folder != Path()), *words])}"
