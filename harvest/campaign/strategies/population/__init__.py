"""Population search: children are kept whatever they score, and validation scores choose the parents."""

import math
import random
from dataclasses import replace
from itertools import takewhile

from harvest.campaign.steps import SearchSteps
from harvest.campaign.strategies import MAX_INVALID_PATCHES, Workload
from harvest.campaign.strategies.population.label_free import hide_scores, signal_modes
from harvest.campaign.strategies.population.members import Population, choose_crossover
from harvest.config import SearchSettings
from harvest.gates.trial import TrialResult
from harvest.gates.usage import check_usage
from harvest.roles.view import Brief
from harvest.scoring import paired_change, scores_of
from harvest.stats import paired_mean
from ledger.history import History
from ledger.records import CheckResult, Plan
from ledger.trials import Fitness, Variant

RERUN = 3
"""How many of the fittest are run again, so that a lucky score fades."""


class PopulationStrategy:
    """A genetic algorithm: parents are chosen by tournament, and mutated or crossed by the Engineer."""

    gated = False

    def __init__(self, settings: SearchSettings) -> None:
        self._settings = settings

    def step(self, steps: SearchSteps) -> str | None:
        population = Population(history := steps.history())
        size = len(history.variants)
        if not size:
            campaign = history.campaign
            seed = Variant(campaign=campaign.id, number=1, harness=campaign.seed, parents=(), attempt=None)
            steps.record(seed, _measure_fitness(steps, seed, size=1, repeat=0))
        elif self._rerun_is_due(history):
            fittest = population.ranked()[:RERUN]
            steps.record(*(_measure_fitness(steps, v, size, len(population.scores(v))) for v in fittest))
        else:
            return self._stop_reason(history) or self._breed(steps, population)
        return None

    def best(self, history: History) -> str:
        if self._settings.gate == "replay":
            promoted = [attempt.patch.harness for attempt in history.promotions if attempt.patch]
            return promoted[-1] if promoted else history.campaign.seed
        return Population(history).ranked()[0].harness if history.variants else history.campaign.seed

    def estimate(self, search_tasks: int, validation_tasks: int, history: History | None) -> Workload:
        """An attempt validates a child, may diagnose a new parent, and takes its share of the reruns."""
        settings = self._settings
        diagnosis = search_tasks * settings.repeats
        reruns = math.ceil(RERUN * validation_tasks / settings.rerun_every) if settings.rerun_every else 0
        children = sum(attempt.kept for attempt in history.attempts) if history else 0
        left = settings.children - children
        return Workload(diagnosis + validation_tasks, validation_tasks + diagnosis + reruns, left, left)

    def _rerun_is_due(self, history: History) -> bool:
        size, every = len(history.variants), self._settings.rerun_every
        not_yet_rerun = sum(fitness.size == size for fitness in history.fitness) == 1
        return bool(every) and size > 1 and (size - 1) % every == 0 and not_yet_rerun

    def _stop_reason(self, history: History) -> str | None:
        if len(history.variants) > self._settings.children:
            return "child_cap"
        decided = [attempt for attempt in reversed(history.attempts) if attempt.decision]
        discarded = list(takewhile(lambda attempt: not attempt.kept, decided))
        return "no_valid_patch" if len(discarded) >= MAX_INVALID_PATCHES else None

    def _breed(self, steps: SearchSteps, population: Population) -> str | None:
        """Make one attempt at a child. The random choices are seeded, so a resume makes the same ones."""
        history, every = population.history, self._settings.crossover_every
        number = 1 + sum(bool(attempt.decision) for attempt in history.attempts)
        rng = random.Random(f"{steps.tasks.search[0].id}:{number}")
        first, crossover = population.tournament(rng), None
        if every and number % every == 0 and len(history.variants) > 1:
            crossover = choose_crossover(population, first, rng, steps.roles.engineer)
        parents = [first, *(variant for variant in population.ranked() if variant != first)]
        if history.undecided:
            parents = [parent for parent in parents if parent.harness == history.undecided.plan.base]
        notebook = population.notebook(label_free=self._settings.label_free)
        for parent in parents:
            brief = self._brief_on(steps, parent)
            begun = history.undecided
            if crossover and not (
                begun.plan.title == crossover.title if begun else crossover.is_allowed(brief)
            ):
                crossover = None
            if plan := steps.plan(brief, crossover, notebook):
                if patch := steps.patch(brief, plan, crossover):
                    child = Variant(
                        campaign=plan.campaign,
                        number=len(history.variants) + 1,
                        harness=patch.harness,
                        parents=(parent.number, crossover.donor.number) if crossover else (parent.number,),
                        attempt=plan.attempt,
                    )
                    evaluate = self._gate_child if self._settings.gate == "replay" else self._validate_child
                    evaluate(steps, population, plan, child)
                return None
        return "no_ideas"

    def _brief_on(self, steps: SearchSteps, parent: Variant) -> Brief:
        """Diagnose a parent, in a round numbered after it. The brief has only the attempts made on it."""
        label_free = self._settings.label_free
        brief = steps.diagnose(parent.harness, parent.number, signal_modes if label_free else None)
        own = [
            a for a in brief.attempts if (a.plan.campaign, a.plan.base) == (parent.campaign, parent.harness)
        ]
        brief = replace(brief, attempts=tuple(own))
        return hide_scores(brief) if label_free else brief

    def _gate_child(self, steps: SearchSteps, population: Population, plan: Plan, child: Variant) -> None:
        """Gate a child against its parent, and keep it unless it changes nothing or is over a cap.

        It is promoted if it passes, and its parent is the best so far or it is fitter than the best.
        """
        trial = steps.trial_without_predictions(plan, child.harness)
        result = trial.run_gates()
        utility, *others = result.checks
        if result.stage == "replay" or not all(check.passed for check in others):
            steps.record(trial.decision(result, plan.attempt))
            return
        variants = {variant.harness: variant for variant in population.history.variants}
        best = variants[self.best(population.history)]
        score = population.fitness(variants[plan.base]) + (result.validation_change or 0)
        fitness = Fitness(
            campaign=child.campaign, variant=child.number, size=child.number, validation=min(1, max(0, score))
        )
        leads = plan.base == best.harness or fitness.validation > population.fitness(best)
        reason = f"Variant {child.number} scores {fitness.validation:.1%} on validation"
        reason += "." if leads else f", no more than variant {best.number}."
        result = replace(result, checks=(utility, CheckResult(gate="fitness", passed=leads, reason=reason)))
        decision = trial.decision(result, plan.attempt)
        steps.record(trial.runs_record(plan.attempt), decision, child, fitness)

    def _validate_child(self, steps: SearchSteps, population: Population, plan: Plan, child: Variant) -> None:
        """Validate a child and keep it, unless it is over a cap. It is promoted if it is now the fittest."""
        old, new = (steps.run(harness, "validation") for harness in (plan.base, child.harness))
        change = paired_mean(
            [paired_change(scores_of(a), scores_of(b)) for a, b in zip(old, new, strict=True)]
        )
        result = TrialResult((), validation_change=change.value, estimate=change)
        parent_runs, child_runs = ([run for (run,) in runs if run] for runs in (old, new))
        result = check_usage(result, parent_runs, child_runs, self._settings)
        if not all(check.passed for check in result.checks):
            steps.record(result.to_decision(plan.attempt, len(new)))
            return
        fitness = _measure_fitness(steps, child, size=child.number, repeat=0)
        leads = fitness.validation > population.fitness(population.ranked()[0])
        outcome = "leads the population" if leads else "is kept, and does not lead"
        reason = f"Variant {child.number} scores {fitness.validation:.1%} on validation, and {outcome}."
        result = replace(result, checks=(CheckResult(gate="fitness", passed=leads, reason=reason),))
        steps.record(result.to_decision(plan.attempt, len(new)), child, fitness)


def _measure_fitness(steps: SearchSteps, variant: Variant, size: int, repeat: int) -> Fitness:
    score = steps.score(variant.harness, "validation", repeat)
    return Fitness(campaign=variant.campaign, variant=variant.number, size=size, validation=score)
