"""The search loop. It keeps no state of its own: every step starts by reading the ledger."""

from harvest.campaign.session import Session
from harvest.campaign.steps import SearchSteps
from harvest.campaign.strategies import Strategy, best_harness
from harvest.errors import InputError
from harvest.roles import Roles
from harvest.rollout.health.monitor import restarts_after_set_aside
from ledger.history import History
from ledger.records import Rollout, Stop
from ledger.trials import Incumbent
from ledger.writer import Ledger


@restarts_after_set_aside
def search(session: Session, roles: Roles) -> History:
    """Have the campaign's strategy take steps until it stops, and return what happened."""
    ledger, strategy = session.ledger, session.strategy
    steps = SearchSteps(session.evidence, ledger, roles, session.progress)
    _record_best(ledger, strategy, steps.history())
    while (history := steps.history()).stop is None:
        rollouts = ledger.count(Rollout)
        try:
            reason = strategy.step(steps)
        finally:  # also when a cap or Ctrl-C ends the step
            _record_best(ledger, strategy, steps.history())
            ledger.publish()
        after = steps.history()
        if reason:
            stop_search(ledger, strategy, after, reason)
            steps.explain_no_ideas()
        elif (after, ledger.count(Rollout)) == (history, rollouts):
            raise InputError(
                f"{type(strategy).__name__}.step recorded nothing and did not stop, so it cannot end. "
                "End each attempt with `steps.gate` or `steps.record`, or return a reason to stop."
            )
    return history


def stop_search(ledger: Ledger, strategy: Strategy, history: History, reason: str) -> None:
    """End the search with the strategy's best harness, so that the seal may be opened."""
    if history.stop is None:
        ledger.add(
            Stop(campaign=history.campaign.id, reason=reason, selected=best_harness(strategy, history))
        )


def _record_best(ledger: Ledger, strategy: Strategy, history: History) -> None:
    """Record the strategy's best harness if it has changed."""
    if (best := best_harness(strategy, history)) != history.incumbent:
        ledger.add(Incumbent(campaign=history.campaign.id, harness=best))
