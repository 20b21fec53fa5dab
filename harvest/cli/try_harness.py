"""The `try` command."""

from pathlib import Path

import click

from harvest.api import Campaign
from harvest.cli.output import (
    NOTHING_PROMOTED,
    format_relative_change,
    json_option,
    judged_suffix,
    print_json,
    print_judge_notice,
    print_table,
)


@click.command("try")
@click.option(
    "--harness",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The edited harness's folder.",
)
@click.option(
    "--against",
    type=click.Path(file_okay=False, path_type=Path),
    help="The harness to beat, such as your main branch's. Default: the best so far.",
)
@json_option
@click.pass_obj
def try_edit(folder: Path, harness: Path, against: Path | None, as_json: bool) -> None:
    """Test whether your own edit beats the best harness so far. It promotes nothing."""
    tried = Campaign(folder).try_harness(folder / harness, against=against and folder / against)
    if as_json:
        print_json(tried.model_dump(mode="json"))
    else:
        rows = [(gate.gate, "passed" if gate.passed else "failed", gate.reason) for gate in tried.gates]
        print_table(("gate", "", ""), rows)
        changes = {"steps": tried.steps_change, "cost": tried.cost_change}
        effort = "".join(
            f"; {name} {format_relative_change(by)}" for name, by in changes.items() if by is not None
        )
        mark = judged_suffix(tried.judged)
        click.echo(f"\nDecision{mark}: {tried.decision}, on {tried.rollouts:,} rollouts{effort}.")
        print_judge_notice(tried.judged)
    raise SystemExit(0 if tried.decision == "promote" else NOTHING_PROMOTED)
