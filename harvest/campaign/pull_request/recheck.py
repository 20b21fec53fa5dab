"""L0 and L1 on the branch as it will be merged, and the commit on which its scores were measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harvest.campaign.pull_request.branch import ConflictError, PatchCommit
from harvest.campaign.pull_request.repository import Repository
from harvest.config import Config
from harvest.gates.smoke import check_smoke
from harvest.gates.static import LeakPatterns, check_static
from harvest.workspace import Workspace
from ledger.records import CheckResult

RECENT_COMMITS = 50


@dataclass(frozen=True)
class Versions:
    """The harness of a commit, named as a campaign would name it."""

    repository: Repository
    folder: str
    left_out: Sequence[Path]
    """The campaign's own files, from the repository's root."""
    scratch: Workspace

    def at(self, commit: str) -> str:
        with self.repository.copy_of(commit, self.folder) as root:
            left_out = [root / path for path in self.left_out]
            return self.scratch.freeze(root / self.folder, commit, leave_out=left_out)

    def commit_with(self, version: str, base: str) -> str | None:
        """The base, or else the latest of the commits that changed the harness, that holds this version."""
        changed = self.repository.git("rev-list", f"--max-count={RECENT_COMMITS}", base, "--", self.folder)
        return next((commit for commit in (base, *changed.split()) if self.at(commit) == version), None)


def recheck(
    versions: Versions, base: str, applied: Sequence[PatchCommit], config: Config, giveaways: LeakPatterns
) -> tuple[CheckResult, ...]:
    """L0 for each commit, since its limits are for one patch; L1 for the last."""
    version = versions.at(base)
    for patch in applied:
        parent, version = version, versions.at(patch.commit)
        static = check_static(versions.scratch, parent, version, config.harness, giveaways)
        if not static.passed:
            number = patch.step.attempt.plan.attempt
            raise ConflictError(f"On commit {base[:12]}, attempt {number} fails L0: {static.reason}")
    with versions.scratch.copy_of(version) as copy:
        smoke = check_smoke(copy, config)
    if not smoke.passed:
        raise ConflictError(f"On commit {base[:12]}, the patched harness fails L1: {smoke.reason}")
    return CheckResult(gate="L0", passed=True, reason="Each commit keeps the rules for a patch."), smoke
