"""From a campaign to a branch and a pull request. It reads the ledger's snapshot, and changes no state."""

import contextlib
import json
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from gaft import read_run
from harvest.campaign.files import campaign_files
from harvest.campaign.frozen_config import comparable, frozen_config
from harvest.campaign.pull_request.branch import ConflictError, Rebaser
from harvest.campaign.pull_request.github import GitHub
from harvest.campaign.pull_request.recheck import Versions, recheck
from harvest.campaign.pull_request.repository import Repository
from harvest.campaign.status import open_ledger
from harvest.config import HARNESS_STORE, STATE_FOLDER, Config, read_config
from harvest.errors import HarvestError, InputError
from harvest.gates.static import LeakPatterns
from harvest.report.pull_request import BranchPlacement, format_body, format_title, hidden_marker
from harvest.report.pull_request.evidence import PullRequestEvidence, read_evidence
from harvest.workspace import Workspace
from harvest_core.records import FrozenModel
from ledger.history import read_history
from ledger.reader import LedgerReader
from ledger.records import CampaignRecord, Rollout
from splits import read_split


@dataclass(frozen=True)
class PullRequestOptions:
    repo: Path | None
    path: str | None
    remote: str
    base: str | None
    branch: str
    github: str | None
    push: bool
    most_looks: int


class PullRequestResult(FrozenModel):
    outcome: Literal["nothing", "branch", "opened", "updated"]
    note: str
    branch: str | None = None
    commit: str | None = None
    title: str | None = None
    body: str | None = None
    url: str | None = None


@dataclass(frozen=True)
class _Promotions:
    case: PullRequestEvidence
    giveaways: LeakPatterns
    latest: bool
    """False if later campaigns have run and promoted nothing."""


@dataclass(frozen=True)
class _Base:
    name: str
    commit: str


def propose_pull_request(folder: Path, options: PullRequestOptions) -> PullRequestResult:
    config = read_config(folder)
    with open_ledger(folder) as reader:
        found = _read_promotions(reader, folder, config)
    repository = Repository(options.repo or folder / config.harness.path)
    github = _connect(repository, options) if options.push else None
    base = _find_base(repository, options)
    if found is None:
        return PullRequestResult(
            outcome="nothing", note="No campaign on this split and backbone has promoted a patch."
        )
    requests = github.requests(options.branch, base.name) if github else []
    current = next((request for request in requests if request.state == "open"), None)
    for request in requests:
        if request.state != "open" and hidden_marker(found.case) in (request.body or ""):
            return PullRequestResult(
                outcome="nothing", note=f"These patches were settled in {request.html_url}."
            )
    try:
        made = _draft(folder, config, found, repository, base, options)
    except ConflictError as error:
        if not found.latest and current is None:
            return PullRequestResult(
                outcome="nothing", note=f"An earlier campaign's patches no longer fit. {error}"
            )
        raise HarvestError(
            f"{error}\nThe branch and the request are unchanged. `harvest run --new` searches again from "
            "the harness as it is now; closing the request turns these patches down."
        ) from None
    if not (made.commit and made.title and made.body):
        return made
    pushed = repository.fetch(options.remote, options.branch) if github else None
    for tip in (pushed, repository.commit_of(f"refs/heads/{options.branch}")):
        repository.require_ours(options.branch, tip, base.commit)
    repository.git("branch", "--force", "--no-track", options.branch, made.commit)
    if github is None:
        return made
    if pushed != made.commit:
        repository.push(options.remote, options.branch, made.commit, replacing=pushed)
    same = False
    if current:
        reworded = github.update(current, made.title, made.body)
        same = pushed == made.commit and not reworded
    url = (current or github.open(options.branch, base.name, made.title, made.body)).html_url
    outcome = "updated" if current else "opened"
    note = f"Already up to date: {url}" if same else f"{outcome.title()} {url}"
    return made.model_copy(update={"outcome": outcome, "url": url, "note": note})


def _read_promotions(reader: LedgerReader, folder: Path, config: Config) -> _Promotions | None:
    """The latest campaign that selected a patch, so that a barren night leaves the request standing."""
    split = read_split(folder / config.tasks.split)
    search, validation = ([task for _, task in suite] for suite in (split.search, split.validation))
    today = CampaignRecord(id=0, seed="", backbone="", terms=json.dumps(frozen_config(config, split)))
    campaigns = [campaign for campaign in reader.read(CampaignRecord) if comparable(campaign, today)]
    for campaign in reversed(campaigns):
        history = read_history(reader, campaign)
        if history.incumbent != campaign.seed:
            return _Promotions(
                read_evidence(reader, history, search, validation),
                LeakPatterns([*search, *validation], _instructions(reader, folder / STATE_FOLDER, search)),
                latest=campaign is campaigns[-1],
            )
    return None


def _instructions(reader: LedgerReader, state: Path, search: Collection[str]) -> list[str]:
    instructions = []
    for rollout in {r.task_id: r for r in reader.read(Rollout, task_id=list(search))}.values():
        with contextlib.suppress(FileNotFoundError):  # the patch met this rule once, with all of them
            instructions.append(read_run(state / rollout.path).instruction or "")
    return instructions


def _connect(repository: Repository, options: PullRequestOptions) -> GitHub:
    if not (url := repository.ask("config", "--get", f"remote.{options.remote}.url")):
        raise InputError(
            f"{repository.root} has no remote named {options.remote}. Give --remote, or --no-push."
        )
    return GitHub(url, options.github)


def _find_base(repository: Repository, options: PullRequestOptions) -> _Base:
    if options.push:
        name = options.base or repository.default_branch(options.remote)
        commit = repository.fetch(options.remote, name)
    else:
        name = options.base or repository.ask("symbolic-ref", "--short", "HEAD") or "HEAD"
        commit = repository.commit_of(name)
    if commit is None:
        where = options.remote if options.push else repository.root
        raise InputError(
            f"{where} has no commit on {name}. {'Push' if options.push else 'Commit'} the harness there, "
            "or name the branch to merge into with --base."
        )
    if name == options.branch or repository.ask("check-ref-format", "--branch", options.branch) is None:
        raise InputError(f"{options.branch} is the base, or no valid name. Choose another with --branch.")
    return _Base(name, commit)


def _locate(repository: Repository, base: _Base, harness: Path, card: str, given: str | None) -> str:
    """The harness's folder in the repository: where it lies, or else the one that holds its card."""
    files = repository.files(base.commit)
    if given is None and harness.is_relative_to(repository.root):
        given = harness.relative_to(repository.root).as_posix()
    homes = [str(PurePosixPath(f.removesuffix(card))) for f in files if f"/{f}".endswith(f"/{card}")]
    if given is not None:
        homes = [home for home in homes if home == str(PurePosixPath(given))]
    if len(homes) != 1:
        raise InputError(
            f"{base.name} of {repository.root} has {len(homes)} harnesses with a {card} in {given or 'it'}. "
            "Commit the harness there, or name its folder with --path."
        )
    return homes[0]


def _draft(
    folder: Path,
    config: Config,
    found: _Promotions,
    repository: Repository,
    base: _Base,
    options: PullRequestOptions,
) -> PullRequestResult:
    """The commits, checked, and their description. No branch points at them yet."""
    case, harness = found.case, (folder / config.harness.path).resolve()
    home = _locate(repository, base, harness, config.harness.card, options.path)
    carrier = Rebaser(repository, Workspace(folder / STATE_FOLDER / HARNESS_STORE), home)
    merged = carrier.count_merged(case, base.commit)
    if not (steps := case.patches[merged:]):
        return PullRequestResult(outcome="nothing", note=f"{base.name} already has every promoted patch.")
    applied = carrier.apply(case, steps, base.commit)
    ours = [path.resolve() for path in campaign_files(folder, config)]
    left_out = [home / path.relative_to(harness) for path in ours if path.is_relative_to(harness)]
    with tempfile.TemporaryDirectory(prefix="harvest-") as temporary:
        versions = Versions(repository, home, left_out, Workspace(Path(temporary) / "versions.git"))
        placement = BranchPlacement(
            base=base.name,
            base_commit=base.commit,
            checks=recheck(versions, base.commit, applied, config, found.giveaways),
            measured_on=versions.commit_with(case.history.campaign.seed, base.commit),
            as_measured=versions.at(applied[-1].commit) == case.history.incumbent,
            merged=merged,
        )
    return PullRequestResult(
        outcome="branch",
        note=f"Made the branch {options.branch} in {repository.root}.",
        branch=options.branch,
        commit=applied[-1].commit,
        title=format_title(case, steps),
        body=format_body(case, placement, options.most_looks),
    )
