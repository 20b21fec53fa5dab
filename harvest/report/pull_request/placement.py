"""What the branch holds: which patches, on which commit, and which were left out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from harvest.report.pull_request.evidence import PromotedPatch
from ledger.turned_down import Refusal


@dataclass(frozen=True)
class LeftOut:
    """A promoted patch that is not on the branch."""

    patch: PromotedPatch
    refusal: Refusal | None
    """None if it is left out only because it needs a patch that was turned down."""


@dataclass(frozen=True)
class BranchPlacement:
    """The patches as they were applied to the user's repository, where they passed their checks again."""

    base: str
    base_commit: str
    patches: Sequence[PromotedPatch]
    before: str
    """The version of the harness on the base."""
    after: str
    """The version of the harness on the branch."""
    measured_on: str | None = None
    """The commit whose harness is the campaign's seed, if a recent one is."""
    has_tests: bool = True
    """Whether the settings name a command that runs the harness's tests."""
    merged: Sequence[PromotedPatch] = ()
    """The patches that the base has already."""
    left_out: Sequence[LeftOut] = ()
    needs_earlier: Collection[int] = ()
    """The patches that do not apply, start or pass their tests without the branch's earlier ones."""
    needed_by: Mapping[int, Sequence[int]] = field(default_factory=dict)
    """For a patch, the later ones that do not apply without it."""
