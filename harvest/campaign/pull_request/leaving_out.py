"""Rebuilds a series of patches without some of them, and finds which patches need which."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from harvest.config import Config
from harvest.gates.smoke import check_smoke
from harvest.report.pull_request.evidence import PromotedPatch
from harvest.roles.remedies import LIBRARY
from harvest.roles.remedies.remedy import NotApplicableError
from harvest.workspace import Workspace


class PatchStep(NamedTuple):
    """A patch as the change from one harness version to another."""

    patch: PromotedPatch
    before: str
    after: str


@dataclass(frozen=True)
class PatchSeries:
    """Applies promoted patches to other versions than those that they were written for."""

    workspace: Workspace
    config: Config
    _results: dict[tuple[str, int], str | None] = field(default_factory=dict)

    def rebuild(self, start: str, patches: Sequence[PromotedPatch]) -> list[PatchStep]:
        """Apply the patches in turn, skipping each that does not apply, start or pass its tests."""
        steps, version = [], start
        for patch in patches:
            if (version, patch.number) not in self._results:
                self._results[version, patch.number] = self._apply(version, patch)
            if after := self._results[version, patch.number]:
                steps.append(PatchStep(patch, version, after))
                version = after
        return steps

    def needing_earlier(self, steps: Sequence[PatchStep]) -> list[int]:
        """List the patches that cannot be taken without the ones before them."""
        return [step.patch.number for step in steps if not self.rebuild(steps[0].before, [step.patch])]

    def needed_by(self, steps: Sequence[PatchStep], needy: Collection[int]) -> dict[int, list[int]]:
        """Return, for each patch, those that would go with it. Only the `needy` can."""
        found = {}
        for position, step in enumerate(steps):
            later = [each.patch for each in steps[position + 1 :]]
            if any(patch.number in needy for patch in later):
                kept = {each.patch.number for each in self.rebuild(step.before, later)}
                found[step.patch.number] = [patch.number for patch in later if patch.number not in kept]
        return found

    def _apply(self, onto: str, patch: PromotedPatch) -> str | None:
        plan = patch.attempt.plan
        if onto == plan.base:
            return patch.harness
        # Remedies share lines, such as the card's heading, so apply them anew if that is the same patch.
        is_remedy = self._with_remedies(plan.base, plan.remedy) == patch.harness
        version = self._with_remedies(onto, plan.remedy) if is_remedy else self._with_edits(onto, patch)
        if version is None or version == onto:
            return None
        with self.workspace.copy_of(version) as folder:
            return version if check_smoke(folder, self.config).passed else None

    def _with_remedies(self, onto: str, remedy: str | None) -> str | None:
        names = (remedy or "").split("+")
        if not LIBRARY.keys() >= set(names):
            return None
        with self.workspace.copy_of(onto) as folder:
            try:
                for name in names:
                    LIBRARY[name].apply(folder, self.config.harness)
            except NotApplicableError:
                return None
            return self.workspace.freeze(folder, "Remedies")

    def _with_edits(self, onto: str, patch: PromotedPatch) -> str | None:
        workspace, base = self.workspace, patch.attempt.plan.base
        with (
            workspace.copy_of(base) as old,
            workspace.copy_of(patch.harness) as new,
            workspace.copy_of(onto) as folder,
        ):
            for change in workspace.changes(base, patch.harness):
                original, patched, current = (_read(root / change.path) for root in (old, new, folder))
                if current in (original, patched):
                    merged = patched
                elif original is None or patched is None or current is None:
                    return None
                elif (merged := merge_lines(original, patched, current)) is None:
                    if change.path != self.config.harness.card:
                        return None
                    added = (line for edit in _edits(original, patched) for line in edit.lines)
                    merged = b"".join([current.removesuffix(b"\n"), b"\n", *added])  # prose is no dependency
                if merged is None:
                    (folder / change.path).unlink(missing_ok=True)
                else:
                    (folder / change.path).parent.mkdir(parents=True, exist_ok=True)
                    (folder / change.path).write_bytes(merged)
                    (folder / change.path).chmod((new / change.path).stat().st_mode)
            return workspace.freeze(folder, patch.attempt.plan.title)


class _Edit(NamedTuple):
    start: int
    end: int
    lines: tuple[bytes, ...]


def merge_lines(original: bytes, first: bytes, second: bytes) -> bytes | None:
    """Make both sets of edits to a file, or return None if they change the same line.

    Git also refuses edits to neighbouring lines, which is where patches put their imports and calls.
    """
    edits = sorted({*_edits(original, first), *_edits(original, second)})
    if any(later.start < earlier.end for earlier, later in pairwise(edits)):
        return None
    lines = original.splitlines(keepends=True)
    for edit in reversed(edits):
        lines[edit.start : edit.end] = edit.lines
    return b"".join(lines)


def _edits(original: bytes, edited: bytes) -> list[_Edit]:
    old, new = (text.splitlines(keepends=True) for text in (original, edited))
    changes = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [_Edit(i, j, tuple(new[k:m])) for kind, i, j, k, m in changes if kind != "equal"]


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
