"""The search loop. It keeps no state of its own: every turn starts by reading the ledger."""

from harvest.campaign.attempt import MAX_INVALID_PATCHES, decide, register_plan, run_trial
from harvest.campaign.evidence import run_baseline, search_view
from harvest.campaign.population import evolve
from harvest.campaign.population.lineage import read_population
from harvest.campaign.rounds import diagnose_round, round_brief
from harvest.campaign.session import Session
from harvest.config import SearchSettings
from harvest.gates.policy import stop_reason
from harvest.roles import Roles
from ledger.history import History
from ledger.records import Decision, Plan, Stop


def search(session: Session, roles: Roles) -> History:
    if session.config.search.strategy == "population":
        return evolve(session, roles)
    view = None
    while (history := session.history()).stop is None:
        if (begun := history.undecided) and (patch := begun.sound_patch):
            # Most resumes land here, and need no view, which takes reading every frame.
            run_baseline(session, history.incumbent)
            _announce(session, begun.plan, history)
            _conclude(session, run_trial(session, roles, begun.plan, patch))
            continue
        if view is None or view.harness != history.incumbent:
            view = search_view(session, history.incumbent)
        if len(history.rounds) < history.round:
            diagnose_round(session, roles, view, history.round)
            continue
        brief = round_brief(session, view, history.round)
        reason = _stop_reason(history, session.config.search)
        plan = history.undecided.plan if history.undecided else None
        if plan is None and reason is None:
            plan = register_plan(session, roles.engineer, brief, history.round)
        if plan is None:
            session.ledger.add(
                Stop(campaign=session.campaign.id, reason=reason or "no_ideas", selected=view.harness)
            )
            continue
        _announce(session, plan, history)
        _conclude(session, decide(session, roles, brief, plan))
    return history


def stop_early(session: Session, reason: str) -> None:
    """End the search with the best harness so far, so that the seal may be opened."""
    if (history := session.history()).stop is not None:
        return
    selected = history.incumbent
    if session.config.search.strategy == "population" and history.rounds:
        selected = read_population(session.ledger, session.campaign.id).ranked()[0].harness
    session.ledger.add(Stop(campaign=session.campaign.id, reason=reason, selected=selected))


def _stop_reason(history: History, settings: SearchSettings) -> str | None:
    rejected_at = [decision.stage for decision in history.rejected(charged=True)]
    if reason := stop_reason(len(history.promotions), rejected_at, settings):
        return reason
    return "no_valid_patch" if history.rejections(charged=False) >= MAX_INVALID_PATCHES else None


def _announce(session: Session, plan: Plan, history: History) -> None:
    settings = session.config.search
    each = (len(session.search) + len(session.validation)) * settings.repeats
    most = (settings.rounds - len(history.promotions)) * settings.attempts
    most -= history.rejections(charged=True)
    outlook = ""
    if (pace := session.progress.time_for(each)) and settings.gate == "paper":
        outlook = f" (about {pace}; the search has at most {session.progress.time_for(each * most)} left)"
    elif pace:
        outlook = f" (about {pace} if it shows promise)"
    session.progress.note(f"  Attempt {plan.attempt}: {plan.title}{outlook}")


def _conclude(session: Session, decision: Decision) -> None:
    session.progress.note(f"    {decision.decision}: {decision.reason}")
    session.ledger.publish()
