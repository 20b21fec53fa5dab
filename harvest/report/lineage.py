"""Lays out a campaign's attempts as a tree, each under the harness that it patched."""

from collections.abc import Sequence
from dataclasses import dataclass

from harvest.formatting import points
from harvest.gates.wording import tasks_measured
from harvest.report.charts import Row, RowChart
from ledger.history import Attempt, History

MAX_WIDTH = 90
MAX_LANE_WIDTH = 14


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
    """The tree of attempts, and what each changed."""

    nodes: Sequence[LineageNode]
    lane_width: float
    chart: RowChart
    """The change in score that each attempt made."""


def trace_lineage(history: History) -> Lineage:
    by_attempt = {variant.attempt: variant for variant in history.variants}
    seed = history.campaign.seed
    nodes = [LineageNode(None, (), 0, "seed", 1 if history.variants else None)]
    selected = history.attempt_that_made(history.stop.selected) if history.stop else None
    if selected and selected.outcome == "promoted" and history.ancestry() == list(history.promotions):
        selected = None  # a chain of promotions plainly ends in the selected harness
    by_harness, by_variant = {seed: 0}, {1: 0}
    for row, attempt in enumerate(history.attempts, 1):
        plan, child = attempt.plan, by_attempt.get(attempt.plan.attempt)
        parents = [by_variant[n] for n in child.parents] if child else [by_harness.get(plan.base, 0)]
        status = "selected" if attempt is selected else attempt.outcome
        number = child.number if child else None
        nodes.append(LineageNode(attempt, parents, nodes[parents[0]].depth + 1, status, number))
        if child:
            by_variant[child.number] = row
        if attempt.patch and (attempt.promoted or attempt.patch.harness not in by_harness):
            by_harness[attempt.patch.harness] = row
    subtitle = "In points, against the harness that it patched, with the interval that its trial gave."
    rows = [_change_row(node.attempt, node.status) for node in nodes if node.attempt]
    chart = RowChart.fitted("The change in score from each patch", subtitle, rows)
    lane_width = min(MAX_LANE_WIDTH, MAX_WIDTH / max(1, *(node.depth for node in nodes)))
    return Lineage(nodes, lane_width, chart)


def _change_row(attempt: Attempt, status: str) -> Row:
    label, decision = f"{attempt.plan.attempt}. {attempt.plan.title}", attempt.decision
    if decision is None or decision.estimate is None:
        return Row(label, None, "", status, note=status)
    low, high = (100 * (decision.estimate if end is None else end) for end in (decision.low, decision.high))
    note = f"{status}, measured{tasks}" if (tasks := tasks_measured(decision)) else status
    return Row(label, 100 * decision.estimate, points(decision.estimate), status, (low, high), note)
