"""Applies patches from Harvest's store to the user's repository, by a three-way merge of each file."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path, PurePosixPath

from harvest.campaign.pull_request.repository import EMAIL, Repository
from harvest.errors import HarvestError
from harvest.report.pull_request import commit_trailer, format_commit_message
from harvest.report.pull_request.evidence import PromotedPatch, PullRequestEvidence
from harvest.workspace import Workspace

_PLAIN_MODES = ("100644", "100755")


class ConflictError(HarvestError):
    """The patches no longer apply to the base branch, or no longer pass their checks on it."""


@dataclass(frozen=True)
class _GitFile:
    mode: str
    blob: str


@dataclass(frozen=True)
class PatchCommit:
    """A promoted patch, and the commit that holds it in the user's repository."""

    patch: PromotedPatch
    commit: str


@dataclass(frozen=True)
class Rebaser:
    """Makes commits of promoted patches in the user's repository."""

    repository: Repository
    workspace: Workspace
    folder: str
    """Where the harness lies in the repository."""

    def count_merged(self, evidence: PullRequestEvidence, base: str) -> int:
        """Count the leading patches that the base already has, going by its log or else by its content."""
        for count in range(len(evidence.patches), 0, -1):
            patch = evidence.patches[count - 1]
            if self.repository.git(
                "log", "-1", "--format=%H", "-F", f"--grep={commit_trailer(patch)}", base, "--"
            ):
                return count
            tree, conflicts = self._merge_change(base, evidence.history.campaign.seed, patch.harness)
            if not conflicts and tree == self._tree_of(base):
                return count
        return 0

    def apply(
        self, evidence: PullRequestEvidence, patches: Sequence[PromotedPatch], base: str
    ) -> list[PatchCommit]:
        """Make one commit for each patch, on top of `base`. Raise ConflictError if one does not apply."""
        applied, tip = [], base
        for patch in patches:
            plan = patch.attempt.plan
            tree, conflicts = self._merge_change(tip, plan.base, patch.harness)
            message = format_commit_message(evidence, patch)
            if conflicts:
                raise ConflictError(
                    f'Attempt {plan.attempt}, "{message.splitlines()[0]}", conflicts with commit {base[:12]} '
                    f"in {', '.join(conflicts)}."
                )
            tip = self._commit(tree, tip, message, int(plan.recorded_at.replace(tzinfo=UTC).timestamp()))
            applied.append(PatchCommit(patch, tip))
        return applied

    def _commit(self, tree: str, parent: str, message: str, planned_at: int) -> str:
        """Commit a tree. Its date comes from its inputs, so that a rerun gives the same commit."""
        moment = max(
            planned_at, int(self.repository.git("log", "-1", "--no-show-signature", "--format=%ct", parent))
        )
        identity = {"NAME": "Harvest", "EMAIL": EMAIL, "DATE": f"@{moment} +0000"}
        env = {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in identity.items()}
        return self.repository.git("commit-tree", tree, "-p", parent, stdin=message.encode(), env=env)

    def _tree_of(self, commit: str) -> str:
        return self.repository.git("rev-parse", f"{commit}^{{tree}}")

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
        with tempfile.TemporaryDirectory(prefix="harvest-") as temporary:
            sides = [Path(temporary, name) for name in ("current", "original", "patched")]
            for side, file in zip(sides, (current, original, patched), strict=True):
                side.write_bytes(self.repository.run("cat-file", "blob", file.blob).stdout)
            merged = self.repository.run("merge-file", "--stdout", *map(str, sides))
        if merged.returncode:
            raise ConflictError
        blob = self.repository.git("hash-object", "-w", "--stdin", stdin=merged.stdout)
        return _GitFile(current.mode if patched.mode == original.mode else patched.mode, blob)
