"""`run --dry-run`: estimates the work that a campaign has left, and how much of it the budget buys."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harvest.campaign.frozen_config import read_config_with_gate
from harvest.campaign.interventions import ARMS
from harvest.campaign.role_costs import RoleEstimate, RoleWork, estimate_roles
from harvest.campaign.status import Spending, read_spending, savings_text
from harvest.campaign.strategies import open_strategy
from harvest.campaign.tasks import load_tasks
from harvest.config import STATE_FOLDER, BudgetSettings, Config
from harvest.formatting import counted, format_dollars
from harvest.models.prices import price_of, require_price
from harvest_core.records import FrozenModel
from ledger.calls import Cap, RoleCost, total_dollars
from ledger.history import History, read_history
from ledger.reader import SNAPSHOT, open_snapshot
from ledger.records import CampaignRecord, Rollout
from ledger.replays import count_live
from splits import Suite, read_split

EPISODE_ROLES = ("backbone", "grounding", "judge")


class CostEstimate(FrozenModel):
    """What `run --dry-run` prints. A figure that is not known is None."""

    caps: BudgetSettings
    spent: Spending
    baseline_rollouts: int
    """Those still to run."""
    attempt_rollouts: int
    test_rollouts: int
    most_attempts: int
    """Those that the strategy still allows."""
    dollars_per_rollout: float | None
    hours_per_rollout: float | None
    role_dollars_per_attempt: float | None
    attempts_bought: dict[Cap, int | None]
    """For each cap, after the baseline and the sealed test."""
    prices: dict[str, str]
    may_replay: bool = False
    """Whether `attempt_rollouts` is for a patch that changes every run, as no saving has been measured."""
    roles: RoleEstimate | None = None
    """From the settings alone. None if no model plays a role."""
    roles_at_most: RoleWork | None = None
    """By that estimate, if every diagnosis and attempt that is left is made."""
    branch_rollouts: int = 0
    """The most that interventions and milestones take in a round."""


@dataclass(frozen=True)
class _WorkSoFar:
    history: History | None = None
    spending: Spending = Spending()  # noqa: RUF009 - it is immutable
    rollouts: int = 0
    """The live ones."""
    sealed_rollouts: int = 0


def estimate_cost(folder: Path, *, new: bool = False, gate: str | None = None) -> CostEstimate:
    """Ask the strategy for its workload, and price it at the last campaign's pace. Nothing is run."""
    config = read_config_with_gate(folder, gate, new=new)
    split, last = read_split(folder / config.tasks.split), _read_work_so_far(folder, config)
    done = _WorkSoFar() if new else last
    work = open_strategy(config.search).estimate(len(split.search), len(split.validation), done.history)
    baseline, test = (
        max(0, work.baseline_rollouts - done.rollouts),
        2 * split.seal.count * config.search.repeats,
    )
    if history := done.history:
        baseline, test = 0 if history.rounds or history.stop else baseline, 0 if history.result else test
        work = replace(work, attempts=0, diagnoses=0) if history.stop else work
    replays, branches = config.search.gate == "replay", _most_branch_rollouts(config, split.search)
    extra_rollouts = branches * work.diagnoses / max(1, work.attempts)
    extra_rollouts += config.search.probes if config.roles.engineer.model else 0
    if replays and last.history and last.spending.saved.rollouts:
        tried = max(1, sum(attempt.was_run for attempt in last.history.attempts))
        in_trials = last.rollouts - last.sealed_rollouts - work.baseline_rollouts
        work = replace(work, attempt_rollouts=max(1, in_trials // tried))
        extra_rollouts = 0

    prices, costs = _describe_prices(config), last.spending.costs
    free = {spec for spec, price in prices.items() if price == "free"}
    decided = sum(bool(attempt.decision) for attempt in last.history.attempts) if last.history else 0
    per_rollout = _mean_cost([cost for cost in costs if cost.role in EPISODE_ROLES], last.rollouts)
    per_rollout = 0.0 if free.issuperset((*config.backbone.specs, *config.judge.specs)) else per_rollout
    per_attempt = _mean_cost([cost for cost in costs if cost.role not in EPISODE_ROLES], decided)
    roles = estimate_roles(folder, config, len(split.search))
    at_most = roles.over(work.diagnoses, work.attempts, begun=bool(done.history and done.history.rounds))
    if not per_attempt:  # nothing has been measured, or the built-in roles were
        per_attempt = at_most.times(1 / max(1, work.attempts)).dollars
    per_attempt = 0.0 if free.issuperset(config.roles.specs) else per_attempt
    if config.roles.engineer.command is not None:
        per_attempt, prices["The Engineer's command"] = None, "cost unknown, and outside [budget] dollars"
    hours = last.spending.hours / last.rollouts if last.rollouts else None

    def attempts_bought(name: Cap, rollout: float | None, roles: float | None) -> int | None:
        if (used := getattr(done.spending, name)) is None or rollout is None or roles is None:
            return None
        left = getattr(config.budget, name) - used - (baseline + test) * rollout
        each = (work.attempt_rollouts + extra_rollouts) * rollout + roles
        return work.attempts if each == 0 else max(0, min(work.attempts, int(left // each)))

    rates: dict[Cap, tuple[float | None, float | None]]
    rates = {"dollars": (per_rollout, per_attempt), "rollouts": (1, 0), "hours": (hours, 0)}
    capped = [name for name in rates if getattr(config.budget, name) is not None]
    return CostEstimate(
        caps=config.budget,
        spent=done.spending,
        baseline_rollouts=baseline,
        attempt_rollouts=work.attempt_rollouts,
        test_rollouts=test,
        most_attempts=work.attempts,
        dollars_per_rollout=per_rollout,
        hours_per_rollout=hours,
        role_dollars_per_attempt=per_attempt,
        attempts_bought={name: attempts_bought(name, *rates[name]) for name in capped},
        prices=prices,
        may_replay=replays and not last.spending.saved.rollouts,
        roles=roles if config.roles.specs else None,
        roles_at_most=at_most if config.roles.specs else None,
        branch_rollouts=branches,
    )


def estimate_text(estimate: CostEstimate) -> str:
    lines = [
        f"Baseline: {estimate.baseline_rollouts:,} rollouts still to run.",
        f"Attempts: at most {estimate.most_attempts}, of about {estimate.attempt_rollouts:,} rollouts each.",
        f"Sealed test: {estimate.test_rollouts:,} rollouts.",
        *(f"{spec}: {price}." for spec, price in estimate.prices.items()),
    ]
    if estimate.may_replay:
        lines.insert(
            2, "  That is for a patch that changes every run. Unchanged runs are replayed for nothing."
        )
    if (spent := estimate.spent).rollouts:
        lines.append(f"Spent: {counted(spent.rollouts, 'live episode')} and {format_dollars(spent.dollars)}.")
        lines.append(savings_text(spent.saved))
    if estimate.hours_per_rollout is not None:
        lines.append(
            f"So far a rollout has taken {estimate.hours_per_rollout * 3600:.3g} s of the campaign's time "
            f"and cost {format_dollars(estimate.dollars_per_rollout)}."
        )
    lines += _roles_text(estimate)
    if estimate.branch_rollouts:
        lines.append(f"Interventions and milestones: at most {estimate.branch_rollouts:,} rollouts a round.")
    for name, attempts in estimate.attempts_bought.items():
        cap, used = getattr(estimate.caps, name), round(getattr(estimate.spent, name) or 0, 2)
        buys = f"it buys {attempts} of the {estimate.most_attempts} attempts, with the baseline and the test"
        if attempts is None:
            buys = "what it buys is unknown, as the cost of an attempt has not been measured"
        if attempts is None and name == "dollars" and estimate.role_dollars_per_attempt is not None:
            buys = "what it buys beside the roles is unknown until the cost of a rollout has been measured"
        lines.append(f"[budget] {name} = {cap:g}, {used:g} used: {buys}.")
    if not estimate.attempts_bought:
        lines.append("There is no cap. Set dollars, rollouts or hours under [budget].")
    return "\n".join(lines)


def _roles_text(estimate: CostEstimate) -> list[str]:
    def amount(work: RoleWork) -> str:
        tokens = f"{round(work.tokens, -3):,} tokens"
        return f"{format_dollars(work.dollars)} ({tokens})" if work.dollars else tokens

    if not (estimate.roles and estimate.roles_at_most):
        return []
    each = (
        f"Roles, roughly: {amount(estimate.roles.first_diagnosis)} for the first diagnosis, "
        f"{amount(estimate.roles.later_diagnosis)} for each later one, "
        f"and {amount(estimate.roles.attempt)} for each attempt."
    )
    lines = [each, f"  That is {amount(estimate.roles_at_most)} if every round and attempt left is used."]
    if spent := total_dollars([cost for cost in estimate.spent.costs if cost.role not in EPISODE_ROLES]):
        lines.append(f"  So far they have cost {format_dollars(spent)}.")
    cap, needed = estimate.caps.dollars, estimate.roles_at_most.dollars
    if cap is not None and needed and needed > cap - (estimate.spent.dollars or 0):
        lines.append("  That alone is more than [budget] dollars leaves, so the cap may end the search.")
    return lines


def _most_branch_rollouts(config: Config, search: Suite) -> int:
    """Count the runs of a round in which every test goes to its end, and no task with stages is solved."""
    attempts = config.search.milestone_attempts
    # Other environments may need a machine or a bridge to load a task.
    has_stages = attempts and config.environment.kind in ("web", "desktop")
    staged = sum(bool(task.stages) for task in load_tasks(config, search)) if has_stages else 0
    return config.interventions * len(ARMS) + staged * (attempts + 1)


def _read_work_so_far(folder: Path, config: Config) -> _WorkSoFar:
    """Read what the last campaign on this backbone has done and spent."""
    if not (folder / STATE_FOLDER / SNAPSHOT).is_file():
        return _WorkSoFar()
    with open_snapshot(folder / STATE_FOLDER) as reader:
        if (campaign := reader.last(CampaignRecord, backbone=config.backbone.model)) is None:
            return _WorkSoFar()
        history, spending = read_history(reader, campaign), read_spending(reader, campaign.id)
        sealed = reader.count(Rollout, campaign=campaign.id, draw="test")
        return _WorkSoFar(history, spending, count_live(reader, campaign.id), sealed)


def _describe_prices(config: Config) -> dict[str, str]:
    described: dict[str, str] = {}
    for spec in config.specs:
        require_price(spec, price := price_of(spec, config.prices, config.models), config.budget)
        if price is None:
            described[spec] = "price unknown"
        elif price.input or price.output:
            described[spec] = f"${price.input:g} in and ${price.output:g} out for a million tokens"
        else:
            described[spec] = "free"
    return described


def _mean_cost(costs: Sequence[RoleCost], count: int) -> float | None:
    total = total_dollars(costs)
    return total / count if count and total is not None else None
