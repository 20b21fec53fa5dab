"""Repeats the static (L0) and smoke (L1) checks on the branch as it will be merged."""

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
class CommitHarnesses:
    """Gives the harness in a commit of the user's repository the version id that a campaign would."""

    repository: Repository
    folder: str
    excluded: Sequence[Path]
    """The campaign's own files, from the repository's root."""
    scratch: Workspace

    def version_at(self, commit: str) -> str:
        with self.repository.copy_of(commit, self.folder) as root:
            excluded = [root / path for path in self.excluded]
            return self.scratch.freeze(root / self.folder, commit, leave_out=excluded)

    def find_commit(self, version: str, base: str) -> str | None:
        """Return the latest commit, from `base` back, that holds this version of the harness."""
        changed = self.repository.git("rev-list", f"--max-count={RECENT_COMMITS}", base, "--", self.folder)
        return next(
            (commit for commit in (base, *changed.split()) if self.version_at(commit) == version), None
        )


def recheck_commits(
    versions: CommitHarnesses,
    base: str,
    applied: Sequence[PatchCommit],
    config: Config,
    leak_patterns: LeakPatterns,
) -> tuple[CheckResult, ...]:
    """Run L0 on each commit, since its limits are for one patch, and L1 on the last."""
    version = versions.version_at(base)
    for each in applied:
        parent, version = version, versions.version_at(each.commit)
        static = check_static(versions.scratch, parent, version, config.harness, leak_patterns)
        if not static.passed:
            number = each.patch.attempt.plan.attempt
            raise ConflictError(f"On commit {base[:12]}, attempt {number} fails L0: {static.reason}")
    with versions.scratch.copy_of(version) as copy:
        smoke = check_smoke(copy, config)
    if not smoke.passed:
        raise ConflictError(f"On commit {base[:12]}, the patched harness fails L1: {smoke.reason}")
    return CheckResult(gate="L0", passed=True, reason="Each commit keeps the rules for a patch."), smoke
