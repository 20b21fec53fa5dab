"""The members of a population: their fitness, their ancestry, and the crossing of two of them."""

import contextlib
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from harvest.roles import Engineer
from harvest.roles.remedies.remedy import NotApplicableError
from harvest.roles.view import Brief
from ledger.history import Attempt, History
from ledger.records import CheckResult, Plan, Proposal
from ledger.trials import Variant


@dataclass(frozen=True)
class Population:
    """Ranks and relates the variants in a campaign's history."""

    history: History

    def scores(self, variant: Variant) -> list[float]:
        return [each.validation for each in self.history.fitness if each.variant == variant.number]

    def fitness(self, variant: Variant) -> float:
        return fmean(self.scores(variant))

    def ranked(self) -> list[Variant]:
        """List the variants, fittest first. A tie goes to the older one."""
        return sorted(self.history.variants, key=lambda variant: (-self.fitness(variant), variant.number))

    def tournament(self, rng: random.Random, without: Variant | None = None) -> Variant:
        """Draw two variants at random, and return the fitter."""
        entrants = [variant for variant in self.history.variants if variant != without]
        return max(rng.sample(entrants, min(2, len(entrants))), key=self.fitness)

    def mutations(self, variant: Variant) -> dict[str | int, Attempt]:
        """Return the changes that the variant inherited or made, oldest first. A remedy counts once."""
        found: dict[str | int, Attempt] = {}
        for parent in variant.parents:
            found = found | self.mutations(self.history.variants[parent - 1])
        if len(variant.parents) == 1:
            attempt = next(a for a in self.history.attempts if a.plan.attempt == variant.attempt)
            found[attempt.plan.remedy or attempt.plan.attempt] = attempt
        return found

    def notebook(self, *, label_free: bool) -> str:
        """Write the Engineer's notebook: what every earlier attempt observed and tried."""
        numbers = {variant.harness: variant.number for variant in reversed(self.history.variants)}
        born = {variant.attempt: variant for variant in self.history.variants}
        entries = ["# Notebook\n\nWhat was observed and tried so far. This file is no part of the harness."]
        for attempt in self.history.attempts:
            if attempt.decision is None:
                continue
            plan, child = attempt.plan, born.get(attempt.plan.attempt)
            outcome = f"Variant {child.number}" if child else attempt.decision.reason
            if child and not label_free:
                outcome += f", which scores {self.fitness(child):.1%} on validation"
            entries.append(
                f"## {plan.title}, on variant {numbers[plan.base]}\n\n"
                f"Observed: {plan.mechanism}\nTried: {plan.change}\nOutcome: {outcome}"
            )
        return "\n\n".join(entries) + "\n"


@dataclass(frozen=True)
class CrossoverEngineer:
    """An Engineer that has another Engineer repeat the donor's changes."""

    engineer: Engineer
    donor: Variant
    changes: Sequence[Attempt]

    @property
    def title(self) -> str:
        return f"Cross with variant {self.donor.number}"

    def is_allowed(self, brief: Brief) -> bool:
        """Whether people's corrections leave each of the donor's changes open."""
        guidance, tasks = brief.guidance, {task.card.id for task in brief.view.tasks}
        unwanted, muted = {p.attempt for p in guidance.turned_down}, {mode.id for mode in guidance.muted}
        for plan in (attempt.plan for attempt in self.changes):
            predicted = {task for prediction in plan.predictions for task in prediction.tasks}
            if plan.attempt in unwanted or muted.intersection(plan.modes):
                return False
            if not predicted <= tasks or predicted <= guidance.muted_tasks:
                return False
        return True

    def plan(self, brief: Brief, folder: Path) -> Proposal:
        plans = [attempt.plan for attempt in self.changes]
        return Proposal(
            title=self.title,
            modes=(),
            mechanism=" ".join(plan.mechanism for plan in plans),
            change=" ".join(plan.change for plan in plans),
            locations=tuple(dict.fromkeys(place for plan in plans for place in plan.locations)),
            predictions=tuple(
                prediction.model_copy(update={"id": f"{plan.attempt}.{prediction.id}"})
                for plan in plans
                for prediction in plan.predictions
            ),
            risks=tuple(risk for plan in plans for risk in plan.risks),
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
