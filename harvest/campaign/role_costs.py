"""Estimates what the roles' models will cost, from the settings alone.

benchmarks/role_tokens.py compares the estimate with the real requests.
"""

from pathlib import Path

from harvest.config import Config, RoleSpec
from harvest.models.prices import FREE, cost_of, price_of
from harvest_core.records import FrozenModel
from ledger.calls import Tokens

FAILING_TASKS = 0.6
"""The share of search tasks with a failed run."""
CHANGED_TASKS = 0.4
"""The share of those whose failed runs are new in a later round, where runs are replayed."""
STEPS_USED = 0.5
"""The share of its steps that a run takes."""
ENGINEER_TURNS = 3
"""In an attempt: to draft and replay, to probe, and to register the plan."""
VALIDATOR_CALLS = 2
"""In an attempt. A program decides the other predictions."""
MAX_PICTURES = 12

# The rest are in tokens.
PROMPT, STEP, MAX_STEPS_TEXT, FINDING = 2200, 80, 6000, 350
PICTURE, MINIWOB_PICTURE = 1200, 50
BRIEF_FOR_A_TASK, MAX_SOURCE, PLAN_AND_PATCH = 100, 10_000, 5500
BYTES_IN_A_TOKEN = 4


class RoleWork(FrozenModel):
    tokens: int = 0
    dollars: float | None = 0.0
    """None when a price is unknown."""

    def __add__(self, other: "RoleWork") -> "RoleWork":
        dollars = None if self.dollars is None or other.dollars is None else self.dollars + other.dollars
        return RoleWork(tokens=self.tokens + other.tokens, dollars=dollars)

    def times(self, count: float) -> "RoleWork":
        return RoleWork(tokens=round(self.tokens * count), dollars=self.dollars and self.dollars * count)


class RoleEstimate(FrozenModel):
    """What the roles' models are expected to use."""

    first_diagnosis: RoleWork
    later_diagnosis: RoleWork
    attempt: RoleWork

    def over(self, diagnoses: int, attempts: int, *, begun: bool = False) -> RoleWork:
        """Return the sum for so many of each. With `begun`, the first diagnosis is not among them."""
        first = 0 if begun else min(1, diagnoses)
        later = self.later_diagnosis.times(diagnoses - first)
        return self.first_diagnosis.times(first) + later + self.attempt.times(attempts)


def estimate_roles(folder: Path, config: Config, search_tasks: int) -> RoleEstimate:
    def calls(role: RoleSpec, count: float, own: float, output: float, shared: float = PROMPT) -> RoleWork:
        """Price calls that each have `own` input tokens, after `shared` ones that the cache holds."""
        price = price_of(role.model, config.prices, config.models) if role.model else FREE
        tokens = Tokens(
            input=round(shared + own), output=round(output), cache_read=round(shared), cache_write=round(own)
        )
        used = tokens.input + tokens.output if role.model else 0
        return RoleWork(tokens=used, dollars=cost_of(tokens, price)).times(count)

    roles, failing = config.roles, FAILING_TASKS * search_tasks
    steps = config.search.repeats * config.environment.max_steps * STEPS_USED
    picture = MINIWOB_PICTURE if config.environment.kind == "browser" else PICTURE
    runs = min(STEP * steps, MAX_STEPS_TEXT) + picture * min(steps, MAX_PICTURES)
    diagnosis = calls(roles.analyst, failing, runs, FINDING * (1 + config.search.repeats) / 2)
    diagnosis += calls(roles.clusterer, 1, FINDING * failing, FINDING * 3)
    brief = PROMPT + BRIEF_FOR_A_TASK * search_tasks + _source_tokens(folder / config.harness.path)
    attempt = calls(roles.engineer, 1, brief, PLAN_AND_PATCH, shared=0)
    attempt += calls(roles.engineer, ENGINEER_TURNS - 1, runs, FINDING, shared=brief)
    attempt += calls(roles.validator, VALIDATOR_CALLS, 1.5 * runs, FINDING)
    later = diagnosis.times(CHANGED_TASKS if config.search.gate == "replay" else 1)
    return RoleEstimate(first_diagnosis=diagnosis, later_diagnosis=later, attempt=attempt)


def _source_tokens(harness: Path) -> int:
    """Return the size of the harness's code, up to what the Engineer is first shown."""
    total = 0
    for path in harness.rglob("*.py"):
        total += path.stat().st_size // BYTES_IN_A_TOKEN if path.is_file() else 0
        if total >= MAX_SOURCE:
            return MAX_SOURCE
    return total
