"""Lays out a campaign's attempts as a tree, each under the harness that it patched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ledger.history import Attempt, History

MAX_WIDTH = 200
MAX_LANE_WIDTH = 18


@dataclass(frozen=True)
class LineageNode:
    """One row of the tree. Row 0 is the seed. `parents` are rows: the base, and then a crossover's donor."""

    attempt: Attempt | None
    parents: Sequence[int]
    depth: int
    status: str
    variant: int | None


@dataclass(frozen=True)
class Lineage:
    """The tree of attempts, with its scales and a readable name for each harness."""

    nodes: Sequence[LineageNode]
    lane_width: float
    max_change: float
    """The largest change that a bar must show."""
    harness_names: Mapping[str, str]


def trace_lineage(history: History) -> Lineage:
    by_attempt = {variant.attempt: variant for variant in history.variants}
    seed = history.campaign.seed
    nodes = [LineageNode(None, (), 0, "seed", 1 if history.variants else None)]
    selected = history.attempt_that_made(history.stop.selected) if history.stop else None
    if selected and selected.outcome == "promoted" and history.ancestry() == list(history.promotions):
        selected = None  # a chain of promotions plainly ends in the selected harness
    by_harness, by_variant, harness_names = {seed: 0}, {1: 0}, {seed: "the seed harness"}
    for row, attempt in enumerate(history.attempts, 1):
        plan, child = attempt.plan, by_attempt.get(attempt.plan.attempt)
        parents = [by_variant[n] for n in child.parents] if child else [by_harness.get(plan.base, 0)]
        status = "selected" if attempt is selected else attempt.outcome
        number = child.number if child else None
        nodes.append(LineageNode(attempt, parents, nodes[parents[0]].depth + 1, status, number))
        if child:
            by_variant[child.number] = row
        if attempt.patch:
            harness_names.setdefault(attempt.patch.harness, f"the harness of attempt {plan.attempt}")
            if attempt.promoted or attempt.patch.harness not in by_harness:
                by_harness[attempt.patch.harness] = row
    decisions = [attempt.decision for attempt in history.attempts if attempt.decision]
    max_change = max([0.05, *(abs(end) for d in decisions for end in (d.low, d.estimate, d.high) if end)])
    lane_width = min(MAX_LANE_WIDTH, MAX_WIDTH / max(1, *(node.depth for node in nodes)))
    return Lineage(nodes, lane_width, max_change, harness_names)
