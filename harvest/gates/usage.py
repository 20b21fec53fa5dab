"""Compares a candidate's steps and cost with the incumbent's, and checks the user's caps on them."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from statistics import fmean

from harvest.config import SearchSettings
from ledger.records import CheckResult, Rollout


@dataclass(frozen=True)
class UsageChange:
    """Changes as fractions of the incumbent's figure; None where there is nothing to compare."""

    steps: float | None
    cost: float | None


def compare_usage(incumbent: Collection[Rollout], candidate: Collection[Rollout]) -> UsageChange:
    """Compare steps and cost on the tasks that both ran. Cost is in tokens if there are no dollars."""
    dollars = [rollout.usage.dollars for rollout in (*incumbent, *candidate)]
    priced = None not in dollars and any(dollars)

    def cost(rollout: Rollout) -> float:
        usage = rollout.usage
        return (usage.dollars or 0.0) if priced else usage.input_tokens + usage.output_tokens

    def change(measure: Callable[[Rollout], float]) -> float | None:
        old, new = (_task_means(rollouts, measure) for rollouts in (incumbent, candidate))
        shared = sorted(old.keys() & new.keys())
        before = sum(old[task] for task in shared)
        return sum(new[task] for task in shared) / before - 1 if before else None

    return UsageChange(change(lambda rollout: rollout.steps), change(cost))


def check_usage(change: UsageChange, settings: SearchSettings) -> tuple[CheckResult, ...]:
    """Check the change against each cap that is set."""
    caps = (
        ("steps", change.steps, settings.max_step_increase),
        ("cost", change.cost, settings.max_cost_increase),
    )
    return tuple(
        CheckResult(
            gate=name,
            passed=fraction <= cap,
            reason=f"The {name} of a run changed by {fraction:+.1%}, against a cap of {cap:+.1%}.",
        )
        for name, fraction, cap in caps
        if cap is not None and fraction is not None
    )


def _task_means(rollouts: Collection[Rollout], measure: Callable[[Rollout], float]) -> dict[str, float]:
    values = defaultdict(list)
    for rollout in rollouts:
        values[rollout.task_id].append(measure(rollout))
    return {task: fmean(each) for task, each in values.items()}
