"""Applies patches from Harvest's store to the user's repository, by a three-way merge of each file.

The static (L0) and smoke (L1) checks are then repeated on the branch as it will be merged.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from harvest.campaign.pull_request.leaving_out import PatchStep
from harvest.campaign.pull_request.repository import EMAIL, Repository
from harvest.config import Config
from harvest.errors import HarvestError
from harvest.gates.smoke import check_smoke
from harvest.gates.static import LeakPatterns, check_static
from harvest.process.scratch import temporary_folder
from harvest.report.pull_request import format_commit_message
from harvest.report.pull_request.evidence import PromotedPatch, PullRequestEvidence
from harvest.workspace import Workspace

RECENT_COMMITS = 50
_PLAIN_MODES = ("100644", "100755")


class ConflictError(HarvestError):
    """The patches no longer apply to the base branch, or no longer pass their checks on it."""


class _GitFile(NamedTuple):
    mode: str
    blob: str


@dataclass(frozen=True)
class PatchBranch:
    """Makes and checks commits of promoted patches, on top of a commit in the user's repository."""

    repository: Repository
    base: str
    folder: str
    """Where the harness lies in the repository."""
    excluded: Sequence[Path]
    """The campaign's own files, from the repository's root."""
    evidence: PullRequestEvidence
    workspace: Workspace
    """A temporary store that can read the campaign's, so that the campaign's own is left as it is."""

    def has_change(self, before: str, after: str) -> bool:
        """Whether the base already holds the change between two versions, whatever its log says."""
        tree, conflicts = self._merge_change(self.base, before, after)
        return not conflicts and tree == self.repository.git("rev-parse", f"{self.base}^{{tree}}")

    def count_merged(self, steps: Sequence[PatchStep], merged: Collection[str]) -> int:
        """Count the leading patches that the base has: those up to one of `merged`, or else by content."""
        for count, step in reversed(list(enumerate(steps, start=1))):
            if step.patch.harness in merged or self.has_change(steps[0].before, step.after):
                return count
        return 0

    def apply(self, steps: Sequence[PatchStep]) -> dict[str, PromotedPatch]:
        """Commit each patch in turn, and return them by commit. Raise ConflictError if one does not apply."""
        git, commits, tip = self.repository.git, {}, self.base
        for patch, before, after in steps:
            plan = patch.attempt.plan
            tree, conflicts = self._merge_change(tip, before, after)
            message = format_commit_message(self.evidence, patch)
            if conflicts:
                raise ConflictError(
                    f'Patch {plan.attempt}, "{message.splitlines()[0]}", conflicts with commit '
                    f"{self.base[:12]} in {', '.join(conflicts)}."
                )
            # The date comes from the inputs, so that a rerun gives the same commit.
            planned_at = int(plan.recorded_at.replace(tzinfo=UTC).timestamp())
            moment = max(planned_at, int(git("log", "-1", "--no-show-signature", "--format=%ct", tip)))
            identity = {"NAME": "Harvest", "EMAIL": EMAIL, "DATE": f"@{moment} +0000"}
            env = {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in identity.items()}
            tip = git("commit-tree", tree, "-p", tip, stdin=message.encode(), env=env)
            commits[tip] = patch
        return commits

    def recheck(
        self, commits: Mapping[str, PromotedPatch], config: Config, leak_patterns: LeakPatterns
    ) -> None:
        """Run L0 on each commit, since its limits are for one patch, and L1 on the last."""
        version = self.version_at(self.base)
        for commit, patch in commits.items():
            parent, version = version, self.version_at(commit)
            static = check_static(self.workspace, parent, version, config.harness, leak_patterns)
            if not static.passed:
                raise ConflictError(
                    f"On commit {self.base[:12]}, patch {patch.number} breaks a rule: {static.reason}"
                )
        with self.workspace.copy_of(version) as copy:
            smoke = check_smoke(copy, config)
        if not smoke.passed:
            raise ConflictError(
                f"On commit {self.base[:12]}, the patched harness fails its checks: {smoke.reason}"
            )

    def version_at(self, commit: str) -> str:
        """Return the version id that a campaign would give the harness in a commit."""
        with self.repository.copy_of(commit, self.folder) as root:
            excluded = [root / path for path in self.excluded]
            return self.workspace.freeze(root / self.folder, commit, leave_out=excluded)

    def find_commit(self, version: str) -> str | None:
        """Return the latest commit, from the base back, that holds this version of the harness."""
        log = self.repository.git("rev-list", f"--max-count={RECENT_COMMITS}", self.base, "--", self.folder)
        return next((each for each in (self.base, *log.split()) if self.version_at(each) == version), None)

    def _merge_change(self, onto: str, before: str, after: str) -> tuple[str, list[str]]:
        """Apply the change between two harness versions to `onto`. Return the tree and any conflicts."""
        git, conflicts = self.repository.git, []
        with (
            self.workspace.copy_of(before) as old,
            self.workspace.copy_of(after) as new,
            self.repository.temporary_index(onto) as index,
        ):
            for change in self.workspace.changes(before, after):
                path = str(PurePosixPath(self.folder, change.path))
                original, patched = (self._write_blob(root / change.path, path) for root in (old, new))
                listed = git("ls-tree", onto, "--", path).split()
                current = _GitFile(listed[0], listed[2]) if listed else None
                try:
                    merged = self._merge_file(original, patched, current)
                except ConflictError:
                    conflicts.append(path)
                    continue
                if merged is None:
                    git("update-index", "--force-remove", "--", path, env=index)
                else:
                    git("update-index", "--add", "--cacheinfo", merged.mode, merged.blob, path, env=index)
            return git("write-tree", env=index), conflicts

    def _write_blob(self, file: Path, path: str) -> _GitFile | None:
        """Store a file as `git add` would at that path, so that the repository's line endings are kept."""
        if not file.is_file():
            return None
        blob = self.repository.git("hash-object", "-w", "--stdin", f"--path={path}", stdin=file.read_bytes())
        return _GitFile(_PLAIN_MODES[os.access(file, os.X_OK)], blob)

    def _merge_file(
        self, original: _GitFile | None, patched: _GitFile | None, current: _GitFile | None
    ) -> _GitFile | None:
        if current in (original, patched):
            return patched
        if original is None or patched is None or current is None or current.mode not in _PLAIN_MODES:
            raise ConflictError
        with temporary_folder() as temporary:
            sides = [Path(temporary, name) for name in ("current", "original", "patched")]
            for side, file in zip(sides, (current, original, patched), strict=True):
                side.write_bytes(self.repository.run("cat-file", "blob", file.blob).stdout)
            merged = self.repository.run("merge-file", "--stdout", *map(str, sides))
        if merged.returncode:
            raise ConflictError
        blob = self.repository.git("hash-object", "-w", "--stdin", stdin=merged.stdout)
        return _GitFile(current.mode if patched.mode == original.mode else patched.mode, blob)
