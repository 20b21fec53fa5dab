"""Commands that prepare a campaign."""

import os
from dataclasses import asdict
from pathlib import Path

import click

from harvest.cli.options import quick_option, seed_option
from harvest.cli.output import json_option, print_json, print_table

PAPER_MODEL = "anthropic:claude-sonnet-5"


@click.command()
@click.argument("target", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--example",
    type=click.Choice(["browser", "desktop", "web"]),
    help="MiniWoB++, a Linux desktop or Roundup.  [default: browser, or what your own agent needs]",
)
@click.option(
    "--tasks",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Task files for your own web application, in place of an example.",
)
@click.option(
    "--harness",
    metavar="PATH|vision",
    help="Your own agent's folder or file, which is copied and not run; or our agent that reads screenshots.",
)
@click.option("--entry", metavar="[FILE:]CLASS", help="The agent's class, if there are several.")
@click.option("--python", metavar="PATH", help="The agent's interpreter, if none lies beside it.")
@click.option("--backbone", metavar="SPEC", help="The agent's model, such as openai:NAME.")
@click.option("--grounding", metavar="SPEC", help="Its separate grounding model, if it has one.")
@seed_option
@quick_option
@click.pass_obj
def init(
    folder: Path,
    /,
    target: Path,
    example: str | None,
    tasks: Path | None,
    harness: str | None,
    seed: int,
    quick: bool,
    **own: str,
) -> None:
    """Write a campaign folder: settings, a harness and a split."""
    from harvest.adopt import InitOptions
    from harvest.campaign.init import init_example, init_own, init_vision
    from harvest.examples.folder import DOLLAR_CAP

    keyed = bool(os.environ.get("ANTHROPIC_API_KEY", "").strip())
    role, campaign = PAPER_MODEL if keyed else "builtin", folder / target
    given = [name for name, value in own.items() if value is not None]
    if tasks is not None:
        if example not in (None, "web"):
            raise click.UsageError(f"--tasks is for a web application. Leave out --example {example}.")
        example, tasks = "web", folder / tasks
    if harness is None:
        if given:
            raise click.UsageError(f"--{given[0]} is for your own agent. Name that with --harness PATH.")
        summary = init_example(campaign, example or "browser", seed, quick, role, tasks)
    elif harness == "vision":
        if others := [name for name in given if name != "backbone"]:
            raise click.UsageError(
                f"--{others[0]} is for your own agent. If its folder is vision, write ./vision."
            )
        summary = init_vision(campaign, example or "browser", seed, quick, role, own["backbone"], tasks)
    else:
        path = folder / os.path.expanduser(harness)  # noqa: PTH111 - it never raises
        options = InitOptions(path, environment=example, role=role, quick=quick, **own)
        summary = init_own(folder, campaign, options, seed, tasks)
    if keyed:
        click.echo(
            f"ANTHROPIC_API_KEY is set, so {PAPER_MODEL} plays all four roles, within ${DOLLAR_CAP}. "
            "See [roles] and [budget] in harvest.toml.",
            err=True,
        )
    click.echo(summary, err=True)


@click.command()
@click.option("--no-episode", is_flag=True, help="Do not play an episode, so that no model is called.")
@json_option
@click.pass_obj
def doctor(folder: Path, no_episode: bool, as_json: bool) -> None:
    """Check the set-up, play one episode, and name each fix."""
    from harvest.campaign.doctor import check_setup

    checkups = []
    for checkup in check_setup(folder, episode=not no_episode):
        checkups.append(checkup)
        if not as_json:
            click.echo(f"{'ok  ' if checkup.ok else 'FAIL'}  {checkup.name}: {checkup.detail}")
    if as_json:
        print_json({"checks": [asdict(checkup) for checkup in checkups]})
    raise SystemExit(0 if all(checkup.ok for checkup in checkups) else 1)


@click.command()
@click.argument("suite", metavar="SUITE.json|DIR", type=click.Path(path_type=Path))
@click.option(
    "--sizes", required=True, metavar="SEARCH,VALIDATION,TEST", help="Numbers of tasks, such as 80,80,201."
)
@seed_option
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The folder to write."
)
@json_option
@click.pass_obj
def split(folder: Path, suite: Path, sizes: str, seed: int, out: Path, as_json: bool) -> None:
    """Split a suite, or a folder of web tasks, by domain, and seal its test tasks."""
    from splits import Sizes, read_suite, stratified_split, write_split

    numbers = [part.strip() for part in sizes.split(",")]
    if len(numbers) != 3 or not all(number.isdecimal() for number in numbers):
        raise click.BadParameter(
            f"{sizes!r} is not three whole numbers, such as 80,80,201.", param_hint="--sizes"
        )
    if any((folder / suite).glob("**/*.toml")):
        from harvest.envs.web.taskfile import suite_of

        whole = suite_of(folder / suite)
    else:
        whole = read_suite(folder / suite)
    parts = stratified_split(whole, Sizes(*map(int, numbers)), seed)
    seal = write_split(parts, folder / out)
    columns = ("domain", "search", "validation", "test")
    rows = [
        (
            domain,
            *(len(part.domains.get(domain, ())) for part in (parts.search, parts.validation, parts.test)),
        )
        for domain in whole.domains
    ]
    if as_json:
        print_json(
            {"commitment": seal.commitment, "domains": [dict(zip(columns, row, strict=True)) for row in rows]}
        )
    else:
        print_table(columns, rows)
        click.echo(f"\nSealed {seal.count} test tasks under {seal.commitment}.")
