"""Arranges a comparison of two harnesses on frozen and trained weights, to show what each change adds."""

from dataclasses import dataclass

from harvest.campaign.session import Session
from harvest.config import ModelSpec
from harvest.training.card import GRPO_DRAW, TrainingCard, read_card
from ledger.comparisons import ArmComparison, ArmResult, Difference
from ledger.records import PaidRollout


@dataclass(frozen=True)
class TwoByTwo:
    """Each pair of arms is in the order of the harnesses."""

    frozen: tuple[ArmResult, ...]
    trained: tuple[ArmResult, ...]
    by_harness: tuple[Difference, Difference]
    """What the second harness adds, on the frozen and on the trained weights."""
    by_weights: tuple[Difference, Difference]
    """What training adds, with each harness."""
    search_episodes: int
    training: TrainingCard


def two_by_two(session: Session, result: ArmComparison) -> TwoByTwo | None:
    """Return the table if the arms are two harnesses on a backbone and then on one that `train` wrote."""
    rows = result.rows
    if len(rows) != 4 or len({row.backbone for row in rows}) != 2 or len({row.version for row in rows}) != 2:
        return None
    if (card := read_card(session.folder / ModelSpec(rows[2].backbone).name)) is None:
        return None
    pairs = {(each.arm, each.against): each for each in result.differences}
    played = session.ledger.read(
        PaidRollout, campaign=result.campaign, live=True, split=["search", "validation"]
    )
    searched = sum(not run.draw.startswith(GRPO_DRAW) for run in played)
    return TwoByTwo(
        rows[:2], rows[2:], (pairs[2, 1], pairs[4, 3]), (pairs[3, 1], pairs[4, 2]), searched, card
    )
