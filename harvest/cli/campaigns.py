"""Commands that spend rollouts."""

from pathlib import Path

import click

from harvest.api import Campaign, Gate
from harvest.cli.options import quick_option, seed_option
from harvest.cli.output import (
    NOTHING_PROMOTED,
    format_sealed_result,
    json_option,
    print_json,
    print_judge_notice,
    print_status,
)


@click.command()
@click.option(
    "--gate", type=click.Choice(["staged", "paper"]), help="Overrides [search] gate. A campaign keeps it."
)
@click.option("--new", is_flag=True, help="Begin another campaign in the same ledger.")
@click.option(
    "--nightly",
    is_flag=True,
    help="Unattended: resume, or begin the next campaign. Needs a ledger, or --new.",
)
@click.option("--stop", is_flag=True, help="End the search now, with the best harness so far.")
@click.option("--dry-run", is_flag=True, help="Say what the budget buys, and run nothing.")
@json_option
@click.pass_obj
def run(
    folder: Path, gate: Gate | None, new: bool, nightly: bool, stop: bool, dry_run: bool, as_json: bool
) -> None:
    """Run a campaign, or resume it."""
    if stop and (new or nightly):
        raise click.UsageError("--stop ends the current campaign. Leave out --new and --nightly.")
    if dry_run:
        from harvest.campaign.spending import estimate_cost, estimate_text

        outlook = estimate_cost(folder, new=new)
        click.echo(outlook.model_dump_json(indent=2) if as_json else estimate_text(outlook))
        return
    campaign = Campaign(folder)
    status = campaign.stop() if stop else campaign.run(gate=gate, new=new, nightly=nightly)
    print_status(status, as_json)
    raise SystemExit(0 if status.promoted else NOTHING_PROMOTED)


@click.command("test")
@json_option
@click.pass_obj
def sealed_test(folder: Path, as_json: bool) -> None:
    """Open the seal: the seed harness against the selected one."""
    test = Campaign(folder).test()
    if as_json:
        print_json(test.model_dump(mode="json"))
    else:
        click.echo(format_sealed_result(test))
        print_judge_notice(test.judged)


@click.command()
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The campaign's folder."
)
@seed_option
@quick_option
@json_option
@click.pass_obj
def demo(folder: Path, out: Path, seed: int, quick: bool, as_json: bool) -> None:
    """Init, run, test and report on the browser example. Needs no key."""
    from harvest.examples.browser import FULL, QUICK, ensure_example

    campaign = Campaign(target := folder / out)
    ensure_example(target, seed, QUICK if quick else FULL)
    if campaign.run().stop_reason != "budget":
        campaign.test()
    campaign.report(target / "report.html")
    status = campaign.status()
    print_status(status, as_json)
    click.echo(f"Report: {target / 'report.html'}", err=True)
    raise SystemExit(0 if status.promoted else NOTHING_PROMOTED)
