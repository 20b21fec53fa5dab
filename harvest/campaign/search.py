"""The search loop. It keeps no state of its own: every step starts by reading the ledger."""

from harvest.campaign.session import Session
from harvest.campaign.steps import SearchSteps
from harvest.campaign.strategies import Strategy, best_harness
from harvest.roles import Roles
from ledger.history import History
from ledger.records import Stop
from ledger.trials import Incumbent
from ledger.writer import Ledger


def search(session: Session, roles: Roles) -> History:
    """Have the campaign's strategy take steps until it stops, and return what happened."""
    ledger, strategy = session.ledger, session.strategy
    steps = SearchSteps(session.evidence, ledger, roles, session.progress)
    while (history := steps.history()).stop is None:
        if (best := best_harness(strategy, history)) != history.incumbent:
            ledger.add(Incumbent(campaign=history.campaign.id, harness=best))
        ledger.publish()
        if reason := strategy.step(steps):
            stop_search(ledger, strategy, steps.history(), reason)
    return history


def stop_search(ledger: Ledger, strategy: Strategy, history: History, reason: str) -> None:
    """End the search with the strategy's best harness, so that the seal may be opened."""
    if history.stop is None:
        ledger.add(
            Stop(campaign=history.campaign.id, reason=reason, selected=best_harness(strategy, history))
        )
