"""Population search: no gate on score, every child kept, and validation used only to choose among them."""

import random
from itertools import takewhile

from harvest.campaign.attempt import MAX_INVALID_PATCHES, register_plan, write_valid_patch
from harvest.campaign.evidence import mean_score
from harvest.campaign.population.breeding import CrossoverEngineer, brief_on
from harvest.campaign.population.lineage import Population, read_population
from harvest.campaign.session import Session
from harvest.gates.trial import paired_change
from harvest.gates.usage import check_usage, compare_usage
from harvest.roles import Engineer, Roles
from harvest.roles.view import Brief
from harvest.rollout.runner import RolloutRequest
from harvest.stats import paired_mean
from ledger.history import History
from ledger.records import Decision, Plan, Rollout, Stop
from ledger.trials import Fitness, Variant

RERUN = 3
"""How many of the fittest are run again, so that a lucky score fades."""


def evolve(session: Session, roles: Roles) -> History:
    campaign = session.campaign
    while (history := session.history()).stop is None:
        population = read_population(session.ledger, campaign.id)
        if not population.variants:
            seed = Variant(campaign=campaign.id, number=1, harness=campaign.seed, parents=(), attempt=None)
            runs = _validate(session, seed, 0)
            first = mean_score([[run] for run in runs])
            session.ledger.add(seed, Fitness(campaign=campaign.id, variant=1, size=1, validation=first))
        elif _rerun_is_due(population, session.config.search.rerun_every):
            _rerun(session, population)
        elif (reason := _stop_reason(session, population)) or not _breed(session, roles, population, history):
            best = population.ranked()[0].harness
            session.ledger.add(Stop(campaign=campaign.id, reason=reason or "no_ideas", selected=best))
        session.ledger.publish()
    return history


def _stop_reason(session: Session, population: Population) -> str | None:
    if len(population.variants) > session.config.search.children:
        return "child_cap"
    decisions = [attempt.decision for attempt in reversed(population.attempts) if attempt.decision]
    failures = list(takewhile(lambda decision: not decision.charged, decisions))
    return "no_valid_patch" if len(failures) >= MAX_INVALID_PATCHES else None


def _breed(session: Session, roles: Roles, population: Population, history: History) -> bool:
    """One attempt at a child, unless no variant gives the Engineer an idea. A resume draws the same lots."""
    settings, step = session.config.search, 1 + sum(bool(a.decision) for a in population.attempts)
    lots = random.Random(f"{session.search[0].id}:{step}")
    first = population.tournament(lots)
    crossing = None
    if settings.crossover_every and step % settings.crossover_every == 0 and len(population.variants) > 1:
        donor, own = population.tournament(lots, without=first), population.mutations(first)
        theirs = population.mutations(donor)
        # If the donor has all that the parent has, the child would only be the donor again.
        if own.keys() - theirs.keys() and (changes := [theirs[key] for key in theirs if key not in own]):
            crossing = CrossoverEngineer(roles.engineer, donor, changes)
    engineer: Engineer = crossing or roles.engineer
    plan = history.undecided.plan if history.undecided else None
    notebook = population.notebook(label_free=settings.label_free)
    others = [variant for variant in population.ranked() if variant != first]
    for parent in [population.variants[plan.round - 1]] if plan else [first, *others]:
        brief = brief_on(session, roles, parent)
        if plan := plan or register_plan(session, engineer, brief, parent.number, notebook):
            session.progress.note(f"  Attempt {plan.attempt}, on variant {parent.number}: {plan.title}")
            parents = (parent.number, crossing.donor.number) if crossing else (parent.number,)
            decision = _bear(session, population, engineer, brief, plan, parents)
            session.progress.note(f"    {decision.reason}")
            return True
    return False


def _bear(
    session: Session,
    population: Population,
    engineer: Engineer,
    brief: Brief,
    plan: Plan,
    parents: tuple[int, ...],
) -> Decision:
    patch = write_valid_patch(session, engineer, brief, plan)
    if isinstance(patch, Decision):
        return patch
    campaign, number = session.campaign.id, len(population.variants) + 1
    child = Variant(
        campaign=campaign, number=number, harness=patch.harness, parents=parents, attempt=plan.attempt
    )
    old, new = (_validate(session, each, 0) for each in (population.variants[parents[0] - 1], child))
    change = paired_mean([paired_change(_score(a), _score(b)) for a, b in zip(old, new, strict=True)])
    effort = compare_usage([run for run in old if run], [run for run in new if run])
    over = " ".join(r.reason for r in check_usage(effort, session.config.search) if not r.passed)
    fitness = _fitness(child, number, new)
    leads = not over and fitness.validation > population.fitness(population.ranked()[0])
    standing = "leads the population" if leads else "is kept, and does not lead"
    decision = Decision(
        attempt=plan.attempt,
        decision="promote" if leads else "reject",
        reason=over or f"Variant {number} scores {fitness.validation:.1%} on validation, and {standing}.",
        charged=not over,
        rollouts=len(new),
        validation_change=change.value,
        estimate=change.value,
        low=change.low,
        high=change.high,
        steps_change=effort.steps,
        cost_change=effort.cost,
    )
    session.ledger.add(decision, *(() if over else (child, fitness)))
    return decision


def _rerun_is_due(population: Population, every: int) -> bool:
    size = len(population.variants)
    only_the_newborn = sum(each.size == size for each in population.passes) == 1
    return bool(every) and size > 1 and (size - 1) % every == 0 and only_the_newborn


def _rerun(session: Session, population: Population) -> None:
    size = len(population.variants)
    passes = [
        _fitness(variant, size, _validate(session, variant, len(population.scores(variant))))
        for variant in population.ranked()[:RERUN]
    ]
    session.ledger.add(*passes)


def _validate(session: Session, variant: Variant, repeat: int) -> list[Rollout | None]:
    requests = [RolloutRequest(variant.harness, task, "validation", repeat) for task in session.validation]
    return session.runner.run(requests, f"variant {variant.number}")


def _score(run: Rollout | None) -> list[float | None]:
    return [run.score if run else None]


def _fitness(variant: Variant, size: int, runs: list[Rollout | None]) -> Fitness:
    """A fault counts as 0, so that meeting more of them never makes a variant fitter."""
    score = sum(run.score for run in runs if run) / len(runs)
    return Fitness(campaign=variant.campaign, variant=variant.number, size=size, validation=score)
