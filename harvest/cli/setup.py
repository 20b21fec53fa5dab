"""Commands that prepare a campaign: `init`, `doctor`, `split` and `tasks`."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from harvest import standalone
from harvest.api import Campaign
from harvest.cli.options import FOLDER, quick_option, seed_option
from harvest.cli.output import json_option, print_json, print_table
from harvest.formatting import printable


@click.command()
@click.argument("target", metavar="DIR", type=FOLDER)
@click.option(
    "--example",
    type=click.Choice(["browser", "desktop", "web"]),
    help="MiniWoB++, a Linux desktop or Roundup.  [default: browser, or what your own agent needs]",
)
@click.option(
    "--tasks",
    metavar="DIR",
    type=FOLDER,
    help="Task files for your own web application, in place of an example.",
)
@click.option(
    "--harness",
    metavar="PATH|vision",
    help="Your agent's folder or file, which is copied and not run; or `vision`, for our screenshot agent.",
)
@click.option("--entry", metavar="[FILE:]NAME", help="The agent's class or function, if there are several.")
@click.option(
    "--python", metavar="PATH", help="The agent's Python, if its project has no virtual environment."
)
@click.option("--backbone", metavar="SPEC", help="The agent's model, such as openai:NAME or vllm:NAME.")
@click.option("--grounding", metavar="SPEC", help="Its separate grounding model, if it has one.")
@seed_option
@quick_option
@click.pass_obj
def init(folder: Path, /, target: Path, tasks: Path | None, harness: str | None, **flags: Any) -> None:
    """Write a campaign folder: settings, a harness and a split."""
    agent: str | Path | None = harness
    if harness is not None and harness != "vision":
        agent = folder / os.path.expanduser(harness)  # noqa: PTH111 - it never raises
    if "/" in (flags["python"] or ""):
        flags["python"] = str(folder.absolute() / flags["python"])
    standalone.init(folder / target, tasks=tasks and folder / tasks, harness=agent, **flags)


@click.command()
@click.option("--no-episode", is_flag=True, help="Do not run an episode, so that no model is called.")
@json_option
@click.pass_obj
def doctor(folder: Path, no_episode: bool, as_json: bool) -> None:
    """Check the set-up, run one episode, and say how to fix each problem."""
    checkups = []
    for checkup in Campaign(folder).doctor(episode=not no_episode):
        checkups.append(checkup)
        if not as_json:
            click.echo(f"{'ok  ' if checkup.ok else 'FAIL'}  {checkup.name}: {printable(checkup.detail)}")
    if as_json:
        print_json({"checks": [asdict(checkup) for checkup in checkups]})
    raise SystemExit(0 if all(checkup.ok for checkup in checkups) else 1)


@click.command()
@click.argument("suite", metavar="SUITE.json|DIR", type=click.Path(path_type=Path))
@click.option(
    "--sizes", required=True, metavar="SEARCH,VALIDATION,TEST", help="Numbers of tasks, such as 80,80,201."
)
@seed_option
@click.option("--out", required=True, type=FOLDER, help="The folder to write.")
@json_option
@click.pass_obj
def split(folder: Path, suite: Path, sizes: str, seed: int, out: Path, as_json: bool) -> None:
    """Split a suite, or a folder of task files, by domain, and seal its test tasks."""
    from splits import Sizes, read_suite, stratified_split, write_split

    numbers = [part.strip() for part in sizes.split(",")]
    if len(numbers) != 3 or not all(number.isdecimal() for number in numbers):
        raise click.BadParameter(
            f"{sizes!r} is not three whole numbers, such as 80,80,201.", param_hint="--sizes"
        )
    if any((folder / suite).glob("**/*.toml")):
        from harvest.envs.task_folders import read_task_folder

        whole, groups = read_task_folder(folder / suite)
    else:
        whole, groups = read_suite(folder / suite), {}
    parts = stratified_split(whole, wanted := Sizes(*map(int, numbers)), seed, groups)
    if (made := Sizes(len(parts.search), len(parts.validation), len(parts.test))) != wanted:
        click.echo(f"The sizes are {made}, so that each group of tasks stays in one part.", err=True)
    seal = write_split(parts, folder / out)
    columns = ("domain", "search", "validation", "test")
    subsets = (parts.search, parts.validation, parts.test)
    rows = [(domain, *(len(part.domains.get(domain, ())) for part in subsets)) for domain in whole.domains]
    if as_json:
        domains = [dict(zip(columns, row, strict=True)) for row in rows]
        print_json({"commitment": seal.commitment, "domains": domains})
    else:
        print_table(columns, rows)
        click.echo(f"\nSealed {seal.count} test tasks under {seal.commitment}.")


@click.group()
def tasks() -> None:
    """Check or generate the task files of a web application or the desktop."""


@tasks.command("check")
@click.argument("source", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@click.option("--only", multiple=True, metavar="NAME", help="A task, file or domain. May be repeated.")
@click.option("--workers", type=click.IntRange(1, 64), default=2, show_default=True, help="Tasks at once.")
@click.option("--screenshots", type=FOLDER, help="A folder for the last screen of each solution.")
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
        click.echo(f"{mark}  {proof.domain}/{proof.task_id}: {printable(detail)}", err=as_json)
    proved = sum(not proof.problems for proof in proofs)
    if as_json:
        print_json({"tasks": [{"proved": not proof.problems, **asdict(proof)} for proof in proofs]})
    else:
        click.echo(f"\n{proved} of {len(proofs)} verifiers are proved.")
    raise SystemExit(0 if proved == len(proofs) else 1)
