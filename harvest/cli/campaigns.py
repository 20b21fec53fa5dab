"""Commands that run rollouts: `run`, `test`, `try` and `demo`."""

from pathlib import Path
from typing import get_args

import click

from harvest.api import Campaign
from harvest.arguments import Gate
from harvest.cli.options import FOLDER, quick_option, seed_option
from harvest.cli.output import (
    NOTHING_PROMOTED,
    format_relative_change,
    format_sealed_result,
    json_option,
    judged_suffix,
    print_json,
    print_judge_notice,
    print_status,
    print_table,
)


@click.command()
@click.option(
    "--gate",
    type=click.Choice(get_args(Gate)),
    help="Use this gate for the whole campaign, in place of [search] gate.",
)
@click.option("--new", is_flag=True, help="Begin another campaign in the same ledger.")
@click.option(
    "--nightly",
    is_flag=True,
    help="For scheduled jobs: resume the campaign, or begin the next. Needs a ledger, or --new.",
)
@click.option("--stop", is_flag=True, help="End the search now, with the best harness so far.")
@click.option("--dry-run", is_flag=True, help="Estimate the rollouts and the cost, and run nothing.")
@json_option
@click.pass_obj
def run(
    folder: Path, gate: Gate | None, new: bool, nightly: bool, stop: bool, dry_run: bool, as_json: bool
) -> None:
    """Search for a better harness, or resume the search."""
    if stop and (new or nightly):
        raise click.UsageError("--stop ends the current campaign. Leave out --new and --nightly.")
    if dry_run:
        from harvest.campaign.estimate import estimate_text

        estimate = Campaign(folder).estimate(gate=gate, new=new)
        click.echo(estimate.model_dump_json(indent=2) if as_json else estimate_text(estimate))
        return
    campaign = Campaign(folder)
    status = campaign.stop() if stop else campaign.run(gate=gate, new=new, nightly=nightly)
    print_status(status, as_json)
    raise SystemExit(0 if status.promoted else NOTHING_PROMOTED)


@click.command("test")
@json_option
@click.pass_obj
def sealed_test(folder: Path, as_json: bool) -> None:
    """Run the seed harness and the selected one on the sealed test tasks."""
    test = Campaign(folder).test()
    if as_json:
        print_json(test)
    else:
        click.echo(format_sealed_result(test))
        print_judge_notice(test.judged)


@click.command()
@click.option("--out", required=True, type=FOLDER, help="The campaign's folder.")
@seed_option
@quick_option
@json_option
@click.pass_obj
def demo(folder: Path, out: Path, seed: int, quick: bool, as_json: bool) -> None:
    """Run a whole campaign on the browser example, with no key: init, run, test and report."""
    from harvest.examples import ensure_example

    campaign = Campaign(target := folder / out)
    ensure_example(target, seed, quick)
    if campaign.run().stop_reason != "budget":
        campaign.test()
    campaign.report(target / "report.html")
    status = campaign.status()
    print_status(status, as_json)
    click.echo(f"Report: {target / 'report.html'}", err=True)
    raise SystemExit(0 if status.promoted else NOTHING_PROMOTED)


@click.command("try")
@click.option("--harness", required=True, type=FOLDER, help="The edited harness's folder.")
@click.option(
    "--against",
    type=FOLDER,
    help="The harness to beat, such as your main branch's. Default: the best so far.",
)
@json_option
@click.pass_obj
def try_edit(folder: Path, harness: Path, against: Path | None, as_json: bool) -> None:
    """Test whether your own edit beats the best harness so far. It promotes nothing."""
    tried = Campaign(folder).try_harness(folder / harness, against=against and folder / against)
    if as_json:
        print_json(tried)
    else:
        rows = [(gate.gate, "passed" if gate.passed else "failed", gate.reason) for gate in tried.gates]
        print_table(("gate", "", ""), rows)
        changes = {"steps": tried.steps_change, "cost": tried.cost_change}
        effort = "".join(
            f"; {name} {format_relative_change(by)}" for name, by in changes.items() if by is not None
        )
        mark = judged_suffix(tried.judged)
        click.echo(f"\nDecision{mark}: {tried.decision}, on {tried.rollouts:,} rollouts{effort}.")
        if tried.runs:
            click.echo(f"{tried.runs}.")
        click.echo(
            f"Played live: {tried.live_rollouts:,}. Recorded runs left unchanged: {tried.unchanged:,}."
        )
        print_judge_notice(tried.judged)
    raise SystemExit(0 if tried.decision == "promote" else NOTHING_PROMOTED)
