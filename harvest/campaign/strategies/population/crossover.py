"""Crossover: makes on one parent the changes that only another has."""

import contextlib
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harvest.campaign.strategies.population.members import Population
from harvest.roles import Engineer
from harvest.roles.remedies.edits import NotApplicableError
from harvest.roles.view import Brief
from ledger.history import Attempt
from ledger.records import CheckResult, Plan, Proposal
from ledger.trials import Variant


@dataclass(frozen=True)
class CrossoverEngineer:
    """An Engineer that has another Engineer repeat the donor's changes."""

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


def choose_crossover(
    population: Population, parent: Variant, rng: random.Random, engineer: Engineer
) -> CrossoverEngineer | None:
    """Pick a donor by tournament. Return None unless each of the two has a change that the other lacks."""
    donor = population.tournament(rng, without=parent)
    ours, theirs = population.mutations(parent), population.mutations(donor)
    changes = [attempt for key, attempt in theirs.items() if key not in ours]
    return CrossoverEngineer(engineer, donor, changes) if changes and ours.keys() - theirs.keys() else None
