"""What an Engineer is given in a population search: a brief on one parent, or two parents to cross."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gaft import SignalKind, analyse_task
from harvest.campaign.evidence import search_view
from harvest.campaign.rounds import diagnose_round, round_brief, scored_round
from harvest.campaign.session import Session
from harvest.roles import Engineer, Roles
from harvest.roles.analyst import SIGNAL_MEANINGS
from harvest.roles.modes import MIN_TASKS
from harvest.roles.remedies.edits import NotApplicableError
from harvest.roles.view import Brief, SearchView
from ledger.history import Attempt
from ledger.records import CheckResult, Mode, Plan, Proposal, Round
from ledger.trials import Variant


@dataclass(frozen=True)
class CrossoverEngineer:
    """An Engineer that makes, on one parent, the changes that only the other has."""

    engineer: Engineer
    donor: Variant
    changes: Sequence[Attempt]

    def plan(self, brief: Brief, folder: Path) -> Proposal:
        plans = [attempt.plan for attempt in self.changes]
        return Proposal(
            title=f"Cross with variant {self.donor.number}",
            modes=(),
            mechanism=" ".join(plan.mechanism for plan in plans),
            change=" ".join(plan.change for plan in plans),
            locations=tuple(dict.fromkeys(place for plan in plans for place in plan.locations)),
            predictions=tuple(
                prediction.model_copy(update={"id": f"{plan.attempt}.{prediction.id}"})
                for plan in plans
                for prediction in plan.predictions
            ),
        )

    def patch(self, brief: Brief, plan: Plan, folder: Path, failure: CheckResult | None) -> None:
        if failure is not None:
            self.engineer.patch(brief, plan, folder, failure)
            return
        for attempt in self.changes:
            diff = attempt.patch.diff if attempt.patch else ""
            change = f"{attempt.plan.change}\nOn another variant it was made like this:\n{diff}"
            again = attempt.plan.model_copy(update={"attempt": plan.attempt, "change": change})
            with contextlib.suppress(NotApplicableError):  # the rest of the cross is still worth trying
                self.engineer.patch(brief, again, folder, None)


def brief_on(session: Session, roles: Roles, parent: Variant) -> Brief:
    """A variant's search tasks are run and diagnosed when it first breeds, as the round of its number."""
    view, label_free = search_view(session, parent.harness), session.config.search.label_free
    if not session.ledger.count(Round, campaign=session.campaign.id, number=parent.number):
        if label_free:
            modes = _signal_modes(view, session.campaign.id, parent.number)
            session.ledger.add(*modes, scored_round(session, view, parent.number))
        else:
            diagnose_round(session, roles, view, parent.number)
    brief = round_brief(session, _unscored(view) if label_free else view, parent.number)
    tried = [
        a for a in brief.attempts if (a.plan.campaign, a.plan.base) == (session.campaign.id, view.harness)
    ]
    return replace(brief, attempts=tuple(map(_as_tried, tried)))


def _as_tried(attempt: Attempt) -> Attempt:
    """A parent stays as it was whatever its child scored, and scores are for the notebook alone."""
    if attempt.decision is None or not attempt.decision.charged:
        return attempt
    decision = type(attempt.decision)(
        attempt=attempt.plan.attempt, decision="reject", reason="This child exists already.", charged=True
    )
    return replace(attempt, decision=decision)


def _unscored(view: SearchView) -> SearchView:
    tasks = [
        replace(
            task,
            facts=analyse_task([replace(f, run=replace(f.run, score=None)) for f in task.facts.runs]),
            labels={},
        )
        for task in view.tasks
    ]
    return replace(view, tasks=tuple(tasks), search_score=math.nan, validation_score=math.nan)


def _signal_modes(view: SearchView, campaign: int, round: int) -> list[Mode]:
    """With no scores there are no failures to explain, so a mode is a signal that several tasks show."""

    def showing(signal: SignalKind) -> tuple[str, ...]:
        return tuple(task.card.id for task in view.tasks if any(run.count(signal) for run in task.facts.runs))

    modes = [
        Mode(
            id=f"unscored/{signal}",
            category="unknown",
            label=signal.description.capitalize(),
            mechanism=f"The agent {signal.description}.",
            membership_test=f"A run shows the {signal} signal.",
            behavioural_target=reading.instead,
            signal=signal,
            findings=(),
            campaign=campaign,
            round=round,
            tasks=tasks,
        )
        for signal, reading in SIGNAL_MEANINGS.items()
        if len(tasks := showing(signal)) >= MIN_TASKS
    ]
    return sorted(modes, key=lambda mode: -len(mode.tasks))
