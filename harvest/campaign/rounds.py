"""A round: one harness, scored and diagnosed, and the brief that an Engineer gets on it."""

from harvest.campaign.diagnosis import analyse_failures, find_modes, verified_findings
from harvest.campaign.frozen_config import comparable
from harvest.campaign.session import Session
from harvest.roles import Roles
from harvest.roles.modes import MIN_TASKS
from harvest.roles.remedies import library_for
from harvest.roles.remedies.fit import explain_inapplicable
from harvest.roles.view import Brief, SearchView
from ledger.history import read_attempts
from ledger.records import CampaignRecord, Mode, Round


def diagnose_round(session: Session, roles: Roles, view: SearchView, number: int) -> None:
    campaign = session.campaign.id
    analyse_failures(roles.analyst, view, session.ledger, campaign, number)
    modes = find_modes(roles.clusterer, session.ledger, campaign, number)
    session.ledger.add(*modes, scored_round(session, view, number))
    shared = [mode for mode in modes if len(mode.tasks) >= MIN_TASKS]
    session.progress.note(
        f"Round {number}: search {view.search_score:.1%}, validation {view.validation_score:.1%}; "
        f"failure modes that tasks share: {len(shared)}"
    )
    if session.config.roles.engineer == "builtin":
        with session.workspace.copy_of(view.harness) as folder:
            signals, library = {mode.signal for mode in shared}, library_for(view.environment)
            for misfit in explain_inapplicable(signals, folder, session.config.harness, library):
                session.progress.note(f"  {misfit}")


def scored_round(session: Session, view: SearchView, number: int) -> Round:
    return Round(
        campaign=session.campaign.id,
        number=number,
        harness=view.harness,
        epoch=session.runner.conditions.epoch.number,
        search=view.search_score,
        validation=view.validation_score,
    )


def round_brief(session: Session, view: SearchView, number: int) -> Brief:
    ledger, campaign = session.ledger, session.campaign
    alike = {other.id for other in ledger.read(CampaignRecord) if comparable(other, campaign)}
    modes = ledger.read(Mode, campaign=campaign.id, round=number)
    return Brief(
        view,
        session.config.harness,
        verified_findings(ledger, campaign.id, number),
        tuple(mode for mode in modes if len(mode.tasks) >= MIN_TASKS),
        tuple(a for a in read_attempts(ledger) if a.decision and a.plan.campaign in alike),
    )
