"""Turns a campaign's patches into a branch and a pull request, without those that reviewers turned down."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from harvest.campaign.pull_request.branch import ConflictError, PatchBranch
from harvest.campaign.pull_request.github import GitHub, PullRequest
from harvest.campaign.pull_request.leaving_out import PatchSeries, PatchStep
from harvest.campaign.pull_request.repository import Repository
from harvest.campaign.pull_request.reviews import Reviews
from harvest.campaign.pull_request.selected import SelectedPatches, read_selected_patches
from harvest.campaign.seed import campaign_files
from harvest.campaign.status import open_ledger
from harvest.config import HARNESS_STORE, STATE_FOLDER, Config, read_config
from harvest.errors import HarvestError, InputError
from harvest.process.scratch import temporary_folder
from harvest.report.pull_request import HARNESS_TRAILER, format_body, format_title
from harvest.report.pull_request.advice import Recommendation, advise, name_patches
from harvest.report.pull_request.placement import BranchPlacement, LeftOut
from harvest.workspace import Workspace
from harvest_core.records import FrozenModel
from ledger.turned_down import Refusal, find_refusal

_EMPTIED = (
    "Harvest closed this request: its patches were turned down, merged, or need one that was turned down."
)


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
    drop: Sequence[int] = ()
    reason: str = ""
    measure: bool = False


class PullRequestResult(FrozenModel):
    """What `harvest pr` did. Its fields are the command's JSON keys."""

    outcome: Literal["nothing", "branch", "opened", "updated"] = "nothing"
    note: str
    branch: str | None = None
    commit: str | None = None
    title: str | None = None
    body: str | None = None
    url: str | None = None
    recommendation: Recommendation | None = None
    left_out: tuple[int, ...] = ()
    """The patches that were turned down, or need one that was."""


class _BaseBranch(NamedTuple):
    name: str
    commit: str


def propose_pull_request(folder: Path, options: PullRequestOptions) -> PullRequestResult:
    """Commit the selected patches to a branch and, if `options.push`, open or update its pull request."""
    config, reviews = read_config(folder), Reviews(folder)
    with open_ledger(folder) as reader:
        selected = read_selected_patches(reader, folder, config)
    repository = Repository(options.repo or folder / config.harness.path)
    github = GitHub(repository.remote_url(options.remote), options.github) if options.push else None
    base = _find_base(repository, options)
    requests = github.list_pull_requests(options.branch, base.name) if github else []
    merged = repository.trailer_values(base.commit, HARNESS_TRAILER)
    merged |= {a.patch.harness for r in requests if r.merged_at for a in reviews.patches_of(r) if a.patch}
    if options.drop:
        reviews.drop(options.drop, options.reason, merged)
    if github:
        reviews.take_in_closed(github, requests, merged)
    if selected is None:
        return PullRequestResult(note="No campaign on this split and backbone has promoted a patch.")
    current = next((request for request in requests if request.state == "open"), None)
    turned_down = reviews.turned_down()
    try:
        result = _make_commits(folder, config, selected, repository, base, options, turned_down, merged)
    except ConflictError as error:
        if not selected.from_latest_campaign and current is None:
            return PullRequestResult(note=f"An earlier campaign's patches no longer fit. {error}")
        raise HarvestError(
            f"{error}\nThe branch and the request are unchanged. `harvest run --new` searches again from "
            "the harness as it is now; `harvest pr --drop` turns a patch down."
        ) from None
    if result.commit:
        return _publish(result, repository, base, options, github, current)
    if result.left_out and (tip := repository.resolve_commit(f"refs/heads/{options.branch}")):
        repository.require_only_our_commits(options.branch, tip, base.commit)
        repository.git("branch", "--force", "--no-track", options.branch, base.commit)
    if github and current and any(find_refusal(turned_down, a) for a in reviews.patches_of(current)):
        pushed = repository.fetch(options.remote, options.branch)
        repository.require_only_our_commits(options.branch, pushed, base.commit)
        github.close(current, _EMPTIED)
        return result.model_copy(update={"note": f"{result.note} Closed {current.html_url}."})
    return result


def _publish(
    result: PullRequestResult,
    repository: Repository,
    base: _BaseBranch,
    options: PullRequestOptions,
    github: GitHub | None,
    current: PullRequest | None,
) -> PullRequestResult:
    """Point the branch at the new commits and, with `github`, push it and open or update its request."""
    assert result.commit and result.title and result.body
    pushed = repository.fetch(options.remote, options.branch) if github else None
    for tip in (pushed, repository.resolve_commit(f"refs/heads/{options.branch}")):
        repository.require_only_our_commits(options.branch, tip, base.commit)
    repository.git("branch", "--force", "--no-track", options.branch, result.commit)
    if github is None:
        note = f"Made the branch {options.branch} in {repository.root}.{result.note}"
        return result.model_copy(update={"note": note})
    if pushed != result.commit:
        repository.push(options.remote, options.branch, result.commit, replacing=pushed)
    reworded = current and github.update(current, result.title, result.body)
    same = current and pushed == result.commit and not reworded
    url = (current or github.create(options.branch, base.name, result.title, result.body)).html_url
    outcome = "updated" if current else "opened"
    note = f"Already up to date: {url}" if same else f"{outcome.title()} {url}"
    return result.model_copy(update={"outcome": outcome, "url": url, "note": note + result.note})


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
    selected: SelectedPatches,
    repository: Repository,
    base: _BaseBranch,
    options: PullRequestOptions,
    turned_down: Sequence[Refusal],
    merged: Collection[str],
) -> PullRequestResult:
    """Make and check the commits, and write the request's text. No branch points at them yet."""
    evidence, harness = selected.evidence, (folder / config.harness.path).resolve()
    in_repo = _find_harness_folder(repository, base, harness, config.harness.card, options.path)
    own_files = [path.resolve() for path in campaign_files(folder, config)]
    excluded = [in_repo / path.relative_to(harness) for path in own_files if path.is_relative_to(harness)]
    with temporary_folder() as temporary:
        workspace = Workspace(Path(temporary, "git"))
        workspace.borrow_from(Workspace(folder / STATE_FOLDER / HARNESS_STORE))
        branch = PatchBranch(repository, base.commit, in_repo, excluded, evidence, workspace)
        series = PatchSeries(workspace, config)
        steps, left_out = _without_turned_down(branch, series, turned_down, merged)
        taken = branch.count_merged(steps, merged)
        numbers = tuple(each.patch.number for each in left_out)
        note = _describe_left_out(left_out, finished=evidence.history.stop is not None)
        if not (new := steps[taken:]):
            opening = (
                "No patch is left to propose."
                if left_out
                else f"{base.name} already has every promoted patch."
            )
            return PullRequestResult(note=opening + note, left_out=numbers)
        *_, tip = commits = branch.apply(new)
        branch.recheck(commits, config, selected.leak_patterns)
        needs_earlier = series.needing_earlier(new)
        placement = BranchPlacement(
            base=base.name,
            base_commit=base.commit,
            patches=[step.patch for step in new],
            before=branch.version_at(base.commit),
            after=branch.version_at(tip),
            measured_on=branch.find_commit(evidence.history.campaign.seed),
            has_tests=bool(config.harness.tests),
            merged=[step.patch for step in steps[:taken]],
            left_out=left_out,
            needs_earlier=needs_earlier,
            needed_by=series.needed_by(new, needs_earlier),
        )
        stored = evidence.scores.compare(placement.before, placement.after)
        if options.measure and not (stored and stored.search and stored.validation):
            from harvest.campaign.pull_request.measuring import measure_versions

            measure_versions(folder, workspace, placement.before, placement.after)
            with open_ledger(folder) as reader:
                evidence = (read_selected_patches(reader, folder, config) or selected).evidence
    advice = advise(evidence, placement, options.max_looks)
    return PullRequestResult(
        outcome="branch",
        note=note,
        branch=options.branch,
        commit=tip,
        title=format_title(evidence, placement.patches),
        body=format_body(evidence, placement, advice),
        recommendation=advice.recommendation,
        left_out=numbers,
    )


def _without_turned_down(
    branch: PatchBranch, series: PatchSeries, turned_down: Sequence[Refusal], merged: Collection[str]
) -> tuple[list[PatchStep], list[LeftOut]]:
    """Rebuild the patches without those that are down. One that the base has anyway is not taken out."""
    seed, patches = branch.evidence.history.campaign.seed, branch.evidence.patches
    refusals = {
        patch.number: refusal
        for patch in patches
        if (refusal := find_refusal(turned_down, patch.attempt))
        and not (patch.harness in merged or branch.has_change(seed, patch.harness))
    }
    steps = series.rebuild(seed, [patch for patch in patches if patch.number not in refusals])
    kept = {step.patch.number for step in steps}
    return steps, [
        LeftOut(patch, refusals.get(patch.number)) for patch in patches if patch.number not in kept
    ]


def _describe_left_out(left_out: Sequence[LeftOut], *, finished: bool) -> str:
    """Return lines to add to the command's last message."""
    lines = [""]
    if refused := [each.patch.number for each in left_out if each.refusal]:
        lines.append(f"Turned down, and left out: {name_patches(refused)}.")
    if dependent := [each.patch.number for each in left_out if not each.refusal]:
        lines.append(f"Also left out, for needing one of those: {name_patches(dependent)}.")
    if left_out and not finished:
        lines.append(
            "The unfinished campaign still builds on what was left out. To search without it, run "
            "`harvest run --stop` and then `harvest run --new`."
        )
    return "\n".join(lines)
