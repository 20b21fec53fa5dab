"""`tasks generate`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from harvest.cli.options import FILE, dollars_option, price_option
from harvest.cli.output import json_option, print_json
from harvest.cli.setup import tasks
from harvest.formatting import printable

if TYPE_CHECKING:
    from harvest.campaign.generate import Generation

_COUNT = click.IntRange(1, 1000)
_OPTIONS_OF = {
    "model": ("about", "kinds", "variants", "turns", "dollars", "price"),
    "demonstrate": ("start", "port"),
    "from_runs": ("start",),
}
_STOPPED = {
    "no_ideas": "The model could think of no further kind.",
    "turns": "The model has had its turns. To go on, raise --turns and run again.",
    "budget": "It stopped at the cap on dollars.",
}


@tasks.command("generate")
@click.option("--model", metavar="SPEC", help="A chat model that explores the application and writes tasks.")
@click.option("--demonstrate", metavar="REQUEST", help="Make a task from what you do to meet this request.")
@click.option(
    "--from-runs", metavar="DIR", type=click.Path(path_type=Path), help="Make tasks from passing runs."
)
@click.option(
    "--out", metavar="DIR", type=click.Path(path_type=Path), help="Default: the campaign's folder of tasks."
)
@click.option("--about", default="", metavar="TEXT", help="Tell the model what the tasks should be about.")
@click.option(
    "--kinds", type=_COUNT, default=10, show_default=True, help="Task files for the model to write."
)
@click.option(
    "--variants", type=click.IntRange(1, 20), default=3, show_default=True, help="Tasks in each file."
)
@click.option("--turns", type=_COUNT, default=12, show_default=True, help="The most replies of the model.")
@dollars_option
@price_option
@click.option("--start", type=FILE, help="A task file with the starting state of a demonstration or run.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="For the demonstration's page.")
@json_option
@click.pass_context
def _generate_tasks(context: click.Context, /, out: Path | None, as_json: bool, **flags: Any) -> None:
    """Write proved task files for the campaign's web application or desktop.

    Give one of --model, --demonstrate and --from-runs.
    """
    from harvest.campaign.generate import TaskGenerator
    from harvest.campaign.generate.explorer import Goal

    way, folder = _chosen_way(context, flags), context.obj
    generator, start = TaskGenerator(folder, out), flags["start"] and folder / flags["start"]
    if way == "model":
        goal = Goal(flags["kinds"], flags["variants"], flags["turns"], flags["about"])
        result = generator.with_model(flags["model"], goal, flags["dollars"], flags["price"])
    elif way == "demonstrate":
        result = generator.from_demonstration(flags["demonstrate"], start, flags["port"])
    else:
        result = generator.from_runs(folder / flags["from_runs"], start)
    summary = _summarise(result)
    if as_json:
        print_json(summary)
    else:
        _print_summary(summary)
    raise SystemExit(0 if summary["kept"] and result.stop_reason != "budget" else 1)


def _chosen_way(context: click.Context, flags: dict[str, Any]) -> str:
    ways = [way for way in _OPTIONS_OF if str(flags[way] or "").strip()]
    if len(ways) != 1:
        raise click.UsageError("Give one of --model SPEC, --demonstrate REQUEST and --from-runs DIR.")
    given = {name for name in flags if context.get_parameter_source(name) is ParameterSource.COMMANDLINE}
    if unused := sorted(given - {*_OPTIONS_OF, *_OPTIONS_OF[ways[0]]}):
        raise click.UsageError(f"--{unused[0]} does not go with --{ways[0].replace('_', '-')}. Leave it out.")
    return ways[0]


def _summarise(result: Generation) -> dict[str, Any]:
    outcomes = result.outcomes
    kept = sum(outcome.file is not None for outcome in outcomes)
    return {
        "out": str(result.out),
        "proposed": len(outcomes),
        "kept": kept,
        "dropped": len(outcomes) - kept,
        "tasks": sum(outcome.tasks for outcome in outcomes),
        "proposals": [outcome.model_dump(exclude={"text"}) for outcome in outcomes],
        "stop_reason": result.stop_reason,
        "turns": result.turns,
        "dollars": result.dollars,
        "runs_left_out": dict(result.runs_left_out),
    }


def _print_summary(summary: dict[str, Any]) -> None:
    causes = Counter(each["cause"].replace("_", " ") for each in summary["proposals"] if each["cause"])
    why = f" ({', '.join(f'{count} {cause}' for cause, count in causes.most_common())})" if causes else ""
    click.echo(f"Proposed {summary['proposed']}, kept {summary['kept']}, dropped {summary['dropped']}{why}.")
    for reason, count in summary["runs_left_out"].items():
        click.echo(f"Runs {reason}: {count:,} left out.")
    if summary["turns"]:
        click.echo(f"Turns of the model: {summary['turns']}, for ${summary['dollars']:,.2f}.")
    if summary["stop_reason"] in _STOPPED:
        click.echo(_STOPPED[summary["stop_reason"]])
    if summary["kept"]:
        click.echo(
            f"Proved tasks: {summary['tasks']}, in {printable(summary['out'])}. Read them, and then run "
            "`harvest split` on the folder."
        )
