"""`harvest pr`, which proposes a campaign's patches as a pull request."""

from pathlib import Path
from typing import Any

import click

from harvest.api import Campaign
from harvest.arguments import BRANCH, MAX_LOOKS, REMOTE
from harvest.cli.output import NOTHING_PROMOTED, json_option, print_json
from harvest.progress import note


@click.command()
@click.option("--repo", type=click.Path(path_type=Path), help="Default: the checkout that holds the harness.")
@click.option(
    "--path", metavar="FOLDER", help="The harness's folder in the repository, if there are several."
)
@click.option("--branch", default=BRANCH, show_default=True, help="The branch to write.")
@click.option("--base", help="Default: the remote's default branch; with --no-push, the current one.")
@click.option("--remote", default=REMOTE, show_default=True, help="The git remote to push to.")
@click.option("--github", metavar="OWNER/NAME", help="Default: from the remote's address.")
@click.option("--no-push", is_flag=True, help="Only make the local branch and print the request's body.")
@click.option(
    "--max-looks",
    type=click.IntRange(min=1),
    default=MAX_LOOKS,
    show_default=True,
    help="Ask for fresh tasks once more harness versions than this have run on the validation tasks.",
)
@click.option(
    "--drop",
    type=int,
    multiple=True,
    metavar="N",
    help="Turn down the patch with this number, for good. Give --reason too. May be repeated.",
)
@click.option("--reason", default="", help="Why the patch is dropped. The Engineer is shown this.")
@click.option(
    "--measure",
    is_flag=True,
    help="Run the branch's harness if it has no score, as after a drop. This spends rollouts.",
)
@json_option
@click.pass_obj
def pr(folder: Path, /, repo: Path | None, no_push: bool, as_json: bool, **chosen: Any) -> None:
    """Make a branch of the promoted patches, and open or update its pull request.

    The body goes to stdout. Your files, index and current branch are left alone.
    """
    proposed = Campaign(folder).pull_request(repo=repo and folder / repo, push=not no_push, **chosen)
    if as_json:
        print_json(proposed.model_dump())
    else:
        click.echo(proposed.body or "", nl=False)
    note(proposed.note)
    raise SystemExit(NOTHING_PROMOTED if proposed.outcome == "nothing" else 0)
