"""Which harness each attempt was made on, laid out as a tree with one row for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ledger.history import Attempt, History

MAX_WIDTH = 200
MAX_LANE_WIDTH = 18


@dataclass(frozen=True)
class LineageNode:
    """Row 0 is the seed. `parents` are rows: the base, and then a crossover's donor."""

    attempt: Attempt | None
    parents: tuple[int, ...]
    depth: int
    standing: str
    variant: int | None


@dataclass(frozen=True)
class Lineage:
    nodes: Sequence[LineageNode]
    lane: float
    reach: float
    """The largest change that a bar must show."""
    names: Mapping[str, str]
    """What to call each harness."""

    def standing(self, number: int) -> str:
        return next(n.standing for n in self.nodes if n.attempt and n.attempt.plan.attempt == number)


def trace_lineage(history: History) -> Lineage:
    variants = history.variants
    born = {variant.attempt: variant for variant in variants}
    seed = history.campaign.seed
    nodes = [LineageNode(None, (), 0, "seed", 1 if variants else None)]
    selected = history.attempt_that_made(history.stop.selected) if history.stop else None
    if selected and selected.outcome == "promoted" and history.ancestry() == list(history.promotions):
        selected = None  # a chain of promotions plainly ends in the selected harness
    by_harness, by_variant, names = {seed: 0}, {1: 0}, {seed: "the seed harness"}
    for row, attempt in enumerate(history.attempts, 1):
        plan, child = attempt.plan, born.get(attempt.plan.attempt)
        if child:
            parents = tuple(by_variant[number] for number in child.parents)
        else:
            parents = (by_harness.get(plan.base, 0),)
        standing = "selected" if attempt is selected else attempt.outcome
        number = child.number if child else None
        nodes.append(LineageNode(attempt, parents, nodes[parents[0]].depth + 1, standing, number))
        if child:
            by_variant[child.number] = row
        if attempt.patch:
            names.setdefault(attempt.patch.harness, f"the harness of attempt {plan.attempt}")
            if attempt.promoted or attempt.patch.harness not in by_harness:
                by_harness[attempt.patch.harness] = row
    decisions = [attempt.decision for attempt in history.attempts if attempt.decision]
    reach = max([0.05, *(abs(end) for d in decisions for end in (d.low, d.estimate, d.high) if end)])
    return Lineage(nodes, min(MAX_LANE_WIDTH, MAX_WIDTH / max(1, *(n.depth for n in nodes))), reach, names)
