"""Carries patches from Harvest's store to the user's repository, by a three-way merge of each file."""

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
    """The patches do not fit the base as it now is."""


@dataclass(frozen=True)
class _File:
    mode: str
    blob: str


@dataclass(frozen=True)
class PatchCommit:
    step: PromotedPatch
    commit: str


@dataclass(frozen=True)
class Rebaser:
    repository: Repository
    workspace: Workspace
    folder: str
    """Where the harness lies in the repository."""

    def count_merged(self, case: PullRequestEvidence, base: str) -> int:
        """How many of the first patches the base has taken: by its log, or else by its content."""
        for count in range(len(case.patches), 0, -1):
            step = case.patches[count - 1]
            if self.repository.git(
                "log", "-1", "--format=%H", "-F", f"--grep={commit_trailer(step)}", base, "--"
            ):
                return count
            tree, conflicts = self._merge(base, case.history.campaign.seed, step.harness)
            if not conflicts and tree == self._tree_of(base):
                return count
        return 0

    def apply(
        self, case: PullRequestEvidence, steps: Sequence[PromotedPatch], base: str
    ) -> list[PatchCommit]:
        applied, tip = [], base
        for step in steps:
            plan = step.attempt.plan
            tree, conflicts = self._merge(tip, plan.base, step.harness)
            message = format_commit_message(case, step)
            if conflicts:
                raise ConflictError(
                    f'Attempt {plan.attempt}, "{message.splitlines()[0]}", conflicts with commit {base[:12]} '
                    f"in {', '.join(conflicts)}."
                )
            tip = self._commit(tree, tip, message, int(plan.recorded_at.replace(tzinfo=UTC).timestamp()))
            applied.append(PatchCommit(step, tip))
        return applied

    def _commit(self, tree: str, parent: str, message: str, planned: int) -> str:
        """Dated by its inputs, so that making it again gives the same commit and nothing to push."""
        moment = max(
            planned, int(self.repository.git("log", "-1", "--no-show-signature", "--format=%ct", parent))
        )
        identity = {"NAME": "Harvest", "EMAIL": EMAIL, "DATE": f"@{moment} +0000"}
        variables = {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in identity.items()}
        return self.repository.git(
            "commit-tree", tree, "-p", parent, given=message.encode(), variables=variables
        )

    def _tree_of(self, commit: str) -> str:
        return self.repository.git("rev-parse", f"{commit}^{{tree}}")

    def _merge(self, onto: str, before: str, after: str) -> tuple[str, list[str]]:
        """The tree of `onto` with the change between two harness versions, and the paths in conflict."""
        git, conflicts = self.repository.git, []
        with (
            self.workspace.copy_of(before) as old,
            self.workspace.copy_of(after) as new,
            self.repository.index_of(onto) as index,
        ):
            for change in self.workspace.changes(before, after):
                path = str(PurePosixPath(self.folder, change.path))
                was, wanted = self._store(old / change.path, path), self._store(new / change.path, path)
                listed = git("ls-tree", onto, "--", path).split()
                theirs = _File(listed[0], listed[2]) if listed else None
                try:
                    merged = self._merge_file(was, wanted, theirs)
                except ConflictError:
                    conflicts.append(path)
                    continue
                if merged is None:
                    git("update-index", "--force-remove", "--", path, variables=index)
                else:
                    git(
                        "update-index",
                        "--add",
                        "--cacheinfo",
                        merged.mode,
                        merged.blob,
                        path,
                        variables=index,
                    )
            return git("write-tree", variables=index), conflicts

    def _store(self, file: Path, path: str) -> _File | None:
        """As `git add` would at that path, so that the repository's line endings are kept."""
        if not file.is_file():
            return None
        blob = self.repository.git("hash-object", "-w", "--stdin", f"--path={path}", given=file.read_bytes())
        return _File(_PLAIN_MODES[os.access(file, os.X_OK)], blob)

    def _merge_file(self, was: _File | None, wanted: _File | None, theirs: _File | None) -> _File | None:
        if theirs in (was, wanted):
            return wanted
        if was is None or wanted is None or theirs is None or theirs.mode not in _PLAIN_MODES:
            raise ConflictError
        with tempfile.TemporaryDirectory(prefix="harvest-") as temporary:
            sides = [Path(temporary, name) for name in ("theirs", "was", "wanted")]
            for side, file in zip(sides, (theirs, was, wanted), strict=True):
                side.write_bytes(self.repository.run("cat-file", "blob", file.blob).stdout)
            merged = self.repository.run("merge-file", "--stdout", *map(str, sides))
        if merged.returncode:
            raise ConflictError
        blob = self.repository.git("hash-object", "-w", "--stdin", given=merged.stdout)
        return _File(theirs.mode if wanted.mode == was.mode else wanted.mode, blob)
