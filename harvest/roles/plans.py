"""The rules that any Engineer's proposal must keep before it is registered."""

from collections.abc import Iterator

from gaft import SignalKind
from harvest.roles.view import Brief
from ledger.records import Proposal


def plan_errors(proposal: Proposal, brief: Brief) -> Iterator[str]:
    """Yield a sentence for each rule that the proposal breaks."""
    modes = {mode.id for mode in brief.modes}
    tasks = {task.card.id for task in brief.view.tasks}
    if unknown := set(proposal.modes) - modes:
        yield f"These are not modes of this round: {', '.join(sorted(unknown))}."
    if not proposal.predictions:
        yield "It needs at least one prediction."
    if len({prediction.id for prediction in proposal.predictions}) < len(proposal.predictions):
        yield "Each prediction needs an id of its own."
    for prediction in proposal.predictions:
        if not prediction.tasks or not tasks.issuperset(prediction.tasks):
            yield f"{prediction.id} must name search tasks, and only those."
        if prediction.check is not None and prediction.check.fewer not in list(SignalKind):
            yield f"{prediction.id} checks {prediction.check.fewer!r}. Use one of {', '.join(SignalKind)}."
