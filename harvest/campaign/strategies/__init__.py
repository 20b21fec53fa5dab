"""Search strategies. A strategy decides which harness to patch next, which one is best, and when to stop."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from harvest.campaign.steps import SearchSteps
from harvest.config import SearchSettings
from harvest.errors import InputError
from harvest.importing import load_class
from ledger.history import History

STRATEGIES = {
    "rounds": "harvest.campaign.strategies.rounds.RoundsStrategy",
    "population": "harvest.campaign.strategies.population.PopulationStrategy",
}
MAX_INVALID_PATCHES = 10
"""The built-in strategies stop after so many attempts that never gave a usable patch."""


@dataclass(frozen=True)
class Workload:
    """A strategy's estimate of the rollouts that it needs, which `run --dry-run` turns into a cost."""

    baseline_rollouts: int
    """Before the first attempt."""
    attempt_rollouts: int
    """For each attempt."""
    attempts: int
    """Those that the strategy still allows."""
    diagnoses: int = 1
    """The most that are still to come."""


@runtime_checkable
class Strategy(Protocol):
    """Built from the [search] table. It keeps no state: a resume gives it only the recorded history."""

    gated: bool
    """Whether it puts candidates through `SearchSteps.gate`. The Engineer is told."""

    def step(self, steps: SearchSteps) -> str | None:
        """Take the next step, such as one attempt. Return the reason to stop, or None to go on."""

    def best(self, history: History) -> str:
        """Return the version of the best harness so far: the seed's, or a patch's."""

    def estimate(self, search_tasks: int, validation_tasks: int, history: History | None) -> Workload:
        """Estimate the work on so many tasks. `history` is None before the campaign has begun."""


def open_strategy(settings: SearchSettings) -> Strategy:
    """Build the strategy that [search] names."""
    strategy = load_class(settings.strategy, STRATEGIES, "search strategy")(settings)
    if not isinstance(strategy, Strategy):
        raise InputError(
            f"{settings.strategy} is not a search strategy. Give it `gated`, `step`, `best` and `estimate`."
        )
    return strategy


def best_harness(strategy: Strategy, history: History) -> str:
    """Return the selected harness of a search that has stopped, or else the strategy's best so far."""
    best = history.stop.selected if history.stop else strategy.best(history)
    if best != history.campaign.seed and history.attempt_that_made(best) is None:
        raise InputError(
            f"{type(strategy).__name__}.best returned {best!r}, which is no harness of this campaign. "
            "Return `history.campaign.seed`, or an attempt's `patch.harness`."
        )
    return best
