"""Turns a campaign's patches into a branch and a pull request. It changes nothing in the campaign."""

import contextlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from gaft import read_run
from harvest.campaign.frozen_config import (
    SCORE_SETTINGS,
    SPLIT,
    changed_settings,
    frozen_config,
    stored_config,
)
from harvest.campaign.pull_request.branch import ConflictError, PatchBranch
from harvest.campaign.pull_request.github import GitHub
from harvest.campaign.pull_request.repository import Repository
from harvest.campaign.seed import campaign_files
from harvest.campaign.status import open_ledger
from harvest.config import HARNESS_STORE, STATE_FOLDER, Config, read_config
from harvest.errors import HarvestError, InputError
from harvest.gates.static import LeakPatterns
from harvest.process.scratch import temporary_folder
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
    """The flags of `harvest pr`."""

    repo: Path | None
    path: str | None
    remote: str
    base: str | None
    branch: str
    github: str | None
    push: bool
    max_looks: int


class PullRequestResult(FrozenModel):
    """What `harvest pr` did. Its fields are the command's JSON keys."""

    outcome: Literal["nothing", "branch", "opened", "updated"] = "nothing"
    note: str
    branch: str | None = None
    commit: str | None = None
    title: str | None = None
    body: str | None = None
    url: str | None = None


class _SelectedPatches(NamedTuple):
    evidence: PullRequestEvidence
    leak_patterns: LeakPatterns
    from_latest_campaign: bool
    """False if later campaigns have run and promoted nothing."""


class _BaseBranch(NamedTuple):
    name: str
    commit: str


def propose_pull_request(folder: Path, options: PullRequestOptions) -> PullRequestResult:
    """Commit the selected patches to a branch and, if `options.push`, open or update its pull request."""
    config = read_config(folder)
    with open_ledger(folder) as reader:
        selected = _read_selected_patches(reader, folder, config)
    repository = Repository(options.repo or folder / config.harness.path)
    github = GitHub(repository.remote_url(options.remote), options.github) if options.push else None
    base = _find_base(repository, options)
    if selected is None:
        return PullRequestResult(note="No campaign on this split and backbone has promoted a patch.")
    requests = github.list_pull_requests(options.branch, base.name) if github else []
    current = next((request for request in requests if request.state == "open"), None)
    for request in requests:
        if request.state != "open" and hidden_marker(selected.evidence) in (request.body or ""):
            return PullRequestResult(note=f"These patches were merged or closed in {request.html_url}.")
    try:
        result = _make_commits(folder, config, selected, repository, base, options)
    except ConflictError as error:
        if not selected.from_latest_campaign and current is None:
            return PullRequestResult(note=f"An earlier campaign's patches no longer fit. {error}")
        raise HarvestError(
            f"{error}\nThe branch and the request are unchanged. `harvest run --new` searches again from "
            "the harness as it is now; closing the request turns these patches down."
        ) from None
    if not (result.commit and result.title and result.body):
        return result
    pushed = repository.fetch(options.remote, options.branch) if github else None
    for tip in (pushed, repository.resolve_commit(f"refs/heads/{options.branch}")):
        repository.require_only_our_commits(options.branch, tip, base.commit)
    repository.git("branch", "--force", "--no-track", options.branch, result.commit)
    if github is None:
        return result
    if pushed != result.commit:
        repository.push(options.remote, options.branch, result.commit, replacing=pushed)
    reworded = current and github.update(current, result.title, result.body)
    same = current and pushed == result.commit and not reworded
    url = (current or github.create(options.branch, base.name, result.title, result.body)).html_url
    outcome = "updated" if current else "opened"
    note = f"Already up to date: {url}" if same else f"{outcome.title()} {url}"
    return result.model_copy(update={"outcome": outcome, "url": url, "note": note})


def _read_selected_patches(reader: LedgerReader, folder: Path, config: Config) -> _SelectedPatches | None:
    """Read the latest campaign that selected a patch, so that one that finds none keeps the request open."""
    split = read_split(folder / config.tasks.split)
    search, validation = ([task for _, task in suite] for suite in (split.search, split.validation))
    # A patch is still worth proposing under another entry point or deadline. L1 runs on it again.
    today, needed = (
        frozen_config(config, split),
        {SPLIT, *SCORE_SETTINGS} - {"harness.entry", "rollouts.deadline_seconds"},
    )
    campaigns = [
        c for c in reader.read(CampaignRecord) if not changed_settings(stored_config(c), today, needed)
    ]
    for campaign in reversed(campaigns):
        history = read_history(reader, campaign)
        if history.incumbent != campaign.seed:
            instructions = []
            for rollout in {r.task_id: r for r in reader.read(Rollout, task_id=search)}.values():
                with contextlib.suppress(FileNotFoundError):  # the campaign checked the patch against all
                    instructions.append(read_run(folder / STATE_FOLDER / rollout.path).instruction or "")
            evidence = read_evidence(reader, history, search, validation)
            leak_patterns = LeakPatterns([*search, *validation], instructions)
            return _SelectedPatches(evidence, leak_patterns, from_latest_campaign=campaign is campaigns[-1])
    return None


def _find_base(repository: Repository, options: PullRequestOptions) -> _BaseBranch:
    if options.push:
        name = options.base or repository.default_branch(options.remote)
        commit = repository.fetch(options.remote, name)
    else:
        name = options.base or repository.try_git("symbolic-ref", "--short", "HEAD") or "HEAD"
        commit = repository.resolve_commit(name)
    if commit is None:
        where = options.remote if options.push else repository.root
        raise InputError(
            f"{where} has no commit on {name}. {'Push' if options.push else 'Commit'} the harness there, "
            "or name the branch to merge into with --base."
        )
    if name == options.branch or repository.try_git("check-ref-format", "--branch", options.branch) is None:
        raise InputError(f"{options.branch} is the base, or no valid name. Choose another with --branch.")
    return _BaseBranch(name, commit)


def _find_harness_folder(
    repository: Repository, base: _BaseBranch, harness: Path, card: str, given: str | None
) -> str:
    """Return the harness's folder in the repository: where it lies, or else the one that holds its card."""
    files = repository.list_files(base.commit)
    if given is None and harness.is_relative_to(repository.root):
        given = harness.relative_to(repository.root).as_posix()
    candidates = [str(PurePosixPath(f.removesuffix(card))) for f in files if f"/{f}".endswith(f"/{card}")]
    if given is not None:
        candidates = [each for each in candidates if each == str(PurePosixPath(given))]
    if len(candidates) != 1:
        raise InputError(
            f"{base.name} of {repository.root} has {len(candidates)} harnesses with a {card} in "
            f"{given or 'it'}. Commit the harness there, or name its folder with --path."
        )
    return candidates[0]


def _make_commits(
    folder: Path,
    config: Config,
    selected: _SelectedPatches,
    repository: Repository,
    base: _BaseBranch,
    options: PullRequestOptions,
) -> PullRequestResult:
    """Make and check the commits, and write the request's text. No branch points at them yet."""
    evidence, harness = selected.evidence, (folder / config.harness.path).resolve()
    in_repo = _find_harness_folder(repository, base, harness, config.harness.card, options.path)
    own_files = [path.resolve() for path in campaign_files(folder, config)]
    excluded = [in_repo / path.relative_to(harness) for path in own_files if path.is_relative_to(harness)]
    with temporary_folder() as temporary:
        store, scratch = Workspace(folder / STATE_FOLDER / HARNESS_STORE), Workspace(Path(temporary, "git"))
        branch = PatchBranch(repository, base.commit, in_repo, excluded, evidence, store, scratch)
        merged = branch.count_merged()
        if not (patches := evidence.patches[merged:]):
            return PullRequestResult(note=f"{base.name} already has every promoted patch.")
        *_, tip = commits = branch.apply(patches)
        placement = BranchPlacement(
            base=base.name,
            base_commit=base.commit,
            checks=branch.recheck(commits, config, selected.leak_patterns),
            measured_on=branch.find_commit(evidence.history.campaign.seed),
            as_measured=branch.version_at(tip) == evidence.history.incumbent,
            merged=merged,
        )
    return PullRequestResult(
        outcome="branch",
        note=f"Made the branch {options.branch} in {repository.root}.",
        branch=options.branch,
        commit=tip,
        title=format_title(evidence, patches),
        body=format_body(evidence, placement, options.max_looks),
    )
