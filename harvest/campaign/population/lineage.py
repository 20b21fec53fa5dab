"""A population as the ledger has it: who descends from whom, and who is fittest."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from ledger.history import Attempt, read_attempts
from ledger.reader import LedgerReader
from ledger.trials import Fitness, Variant


@dataclass(frozen=True)
class Population:
    variants: Sequence[Variant]
    passes: Sequence[Fitness]
    attempts: Sequence[Attempt]

    def scores(self, variant: Variant) -> list[float]:
        return [each.validation for each in self.passes if each.variant == variant.number]

    def fitness(self, variant: Variant) -> float:
        return fmean(self.scores(variant))

    def ranked(self) -> list[Variant]:
        """Fittest first. A tie goes to the elder, so that a child has to earn the lead."""
        return sorted(self.variants, key=lambda variant: (-self.fitness(variant), variant.number))

    def tournament(self, lots: random.Random, without: Variant | None = None) -> Variant:
        """The fitter of two drawn by lot."""
        entrants = [variant for variant in self.variants if variant != without]
        return max(lots.sample(entrants, min(2, len(entrants))), key=self.fitness)

    def mutations(self, variant: Variant) -> dict[str | int, Attempt]:
        """The changes that it inherits or made, oldest first. One remedy is one change wherever it arose."""
        found: dict[str | int, Attempt] = {}
        for parent in variant.parents:
            found = found | self.mutations(self.variants[parent - 1])
        if len(variant.parents) == 1:
            attempt = next(a for a in self.attempts if a.plan.attempt == variant.attempt)
            found[attempt.plan.remedy or attempt.plan.attempt] = attempt
        return found

    def notebook(self, *, label_free: bool) -> str:
        """What each Engineer before observed and tried, in any line of descent."""
        born = {variant.attempt: variant for variant in self.variants}
        entries = ["# Notebook\n\nWhat was observed and tried so far. This file is no part of the harness."]
        for attempt in self.attempts:
            if attempt.decision is None:
                continue
            plan, child = attempt.plan, born.get(attempt.plan.attempt)
            outcome = f"Variant {child.number}" if child else attempt.decision.reason
            if child and not label_free:
                outcome += f", which scores {self.fitness(child):.1%} on validation"
            entries.append(
                f"## {plan.title}, on variant {plan.round}\n\n"
                f"Observed: {plan.mechanism}\nTried: {plan.change}\nOutcome: {outcome}"
            )
        return "\n\n".join(entries) + "\n"


def read_population(reader: LedgerReader, campaign: int) -> Population:
    return Population(
        reader.read(Variant, campaign=campaign),
        reader.read(Fitness, campaign=campaign),
        read_attempts(reader, campaign=campaign),
    )
