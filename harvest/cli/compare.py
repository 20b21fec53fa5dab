"""The `compare` command."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harvest.api import Campaign
from harvest.cli.options import FILE
from harvest.cli.output import json_option, judged_suffix, print_json, print_judge_notice, print_table
from harvest.formatting import counted, duration, points

if TYPE_CHECKING:
    from harvest.campaign.compare.plan import ComparisonEstimate
    from harvest.campaign.compare.result import ComparisonResult
    from harvest.campaign.compare.two_by_two import TwoByTwo
    from ledger.comparisons import ArmResult, Difference


@click.command("compare")
@click.option(
    "--backbone", "backbones", multiple=True, metavar="SPEC", help="A model. Default: the campaign's."
)
@click.option(
    "--harness",
    "harnesses",
    multiple=True,
    metavar="NAME",
    help="seed, selected, selected:N, or the folder of a campaign or harness. Default: the first two.",
)
@click.option(
    "--max-steps", multiple=True, type=click.IntRange(min=1), help="A step limit. Default: the campaign's."
)
@click.option("--repeats", type=click.IntRange(min=1), help="Runs of each task. Default: the campaign's.")
@click.option("--suite", type=FILE, help="These tasks instead of the campaign's.")
@click.option(
    "--allow",
    "allowed",
    multiple=True,
    metavar="KEY",
    help="Accept that a harness was selected under another value of this setting.",
)
@click.option("--dry-run", is_flag=True, help="Count the rollouts and estimate their cost, and run nothing.")
@json_option
@click.pass_obj
def compare_arms(folder: Path, /, suite: Path | None, dry_run: bool, as_json: bool, **options: Any) -> None:
    """Score every backbone with every harness and step limit.

    It uses the validation tasks until the search has stopped, and then the sealed test tasks.
    Give --backbone, --harness and --max-steps as often as you like.
    """
    campaign, options["suite"] = Campaign(folder), suite and folder / suite
    if dry_run:
        (print_json if as_json else _print_estimate)(campaign.estimate_comparison(**options))
        return
    result = campaign.compare(**options)
    if as_json:
        print_json(result)
    else:
        _print_comparison(result)
        if result.two_by_two:
            _print_two_by_two(result.two_by_two)
    click.echo(f"Chart: {result.chart}", err=True)


def _print_estimate(estimate: ComparisonEstimate) -> None:
    def cost(dollars: float | None) -> str:
        return "unknown" if dollars is None else f"${dollars:,.2f}"

    print_table(
        ("arm", "backbone", "harness", "max steps", "stored", "to run", "cost"),
        [
            (r.arm, r.backbone, r.harness, r.max_steps, r.stored, r.to_run, cost(r.dollars))
            for r in estimate.rows
        ],
    )
    click.echo(
        f"\n{counted(estimate.rollouts, 'rollout')} to run, on {estimate.tasks} {estimate.source} tasks. "
        f"The comparison would {'open the seal' if estimate.source == 'sealed' else 'leave the seal closed'}."
    )


def _print_comparison(result: ComparisonResult) -> None:
    rows = result.rows
    click.echo(
        f"{counted(result.tasks, f'{result.source} task')} from {counted(result.domains, 'domain')}, "
        f"{counted(result.repeats, 'run')} of each.\n"
    )
    print_table(
        ("arm", "backbone", "harness", "max steps", f"score{judged_suffix(result.judged)}", "95% interval"),
        [
            (
                r.arm,
                r.backbone,
                r.harness,
                r.max_steps,
                f"{r.score:.1%}",
                "{:.1%} to {:.1%}".format(*r.interval),
            )
            for r in rows
        ],
    )
    click.echo()
    columns = (
        "flaky",
        "steps/run",
        "tokens/run",
        "cost/run",
        "crashes",
        "cut off",
        "left out",
        "faults",
        "reused",
    )
    print_table(("arm", f"pass^{result.repeats}", *columns), map(_reliability_and_cost_row, rows))
    click.echo()
    print_table(
        ("domain", "tasks", *(f"arm {row.arm}" for row in rows)),
        [
            (scores[0].domain, scores[0].tasks, *(f"{each.score:.0%}" for each in scores))
            for scores in zip(*(row.domains for row in rows), strict=True)
        ],
    )
    comparisons = counted(len(result.differences), "comparison")
    click.echo(f"\nPaired differences in points, corrected for {comparisons}:\n")
    print_table(
        ("arms", "difference", "95% interval", "p", ""),
        [
            (
                f"{pair.arm} - {pair.against}",
                points(pair.difference),
                " to ".join(map(points, pair.interval)),
                f"{pair.p:.3f}" if pair.p >= 0.001 else "<0.001",
                "established" if pair.established else "not established",
            )
            for pair in result.differences
        ],
    )
    click.echo(f"\nEarlier openings that showed any of these tasks: {result.earlier_openings}.")
    if result.corrections:
        click.echo(result.corrections.notice)
    if result.source == "validation":
        click.echo(
            "The search has not stopped, so these are the validation tasks, and the seal stays closed."
        )
    if result.seen_tasks:
        click.echo(f"Tasks left out, as an earlier search or training had used them: {result.seen_tasks}.")
    for difference in result.allowed:
        click.echo(f"Allowed: {difference}.")
    if unresolved := sum(row.unresolved for row in rows):
        click.echo(
            f"Faults left {unresolved} runs unscored, and {result.tasks_left_out} tasks out of every arm. "
            "The same command retries them."
        )
    print_judge_notice(result.judged)


def _print_two_by_two(grid: TwoByTwo) -> None:
    def score(row: ArmResult) -> str:
        cost = "" if not row.dollars else f", ${row.dollars:.4f}"
        interval = " to ".join(f"{100 * bound:.1f}" for bound in row.interval)
        return f"{row.score:.1%} ({interval}); {row.tokens:,.0f} tokens{cost}"

    def change(pair: Difference) -> str:
        return f"{points(pair.difference)} ({' to '.join(map(points, pair.interval))})"

    click.echo("\nHarness or weights? Each score has its 95% interval, and the cost of one run.\n")
    print_table(
        ("", *(f"{row.harness} harness" for row in grid.frozen), "the harness adds"),
        [
            ("frozen weights", *map(score, grid.frozen), change(grid.by_harness[0])),
            ("trained weights", *map(score, grid.trained), change(grid.by_harness[1])),
            ("the weights add", *map(change, grid.by_weights), ""),
        ],
    )
    card = grid.training
    click.echo(
        f"\nThe search played {counted(grid.search_episodes, 'episode')}. Training took "
        f"{duration(card.seconds)} and {counted(card.episodes, 'new episode')}, on {card.data_text}."
    )


def _reliability_and_cost_row(row: ArmResult) -> tuple[object, ...]:
    cost = "unknown" if row.dollars is None else f"${row.dollars:.4f}"
    effort = (f"{row.steps:.1f}", f"{row.tokens:,.0f}", cost)
    counts = (row.crashes, row.cut_off, row.unresolved, row.faults, row.reused)
    return row.arm, f"{row.pass_k:.1%}", f"{row.flaky:.1%}", *effort, *counts
