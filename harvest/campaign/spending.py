"""What a campaign has spent, and what its budget still buys."""

from collections.abc import Sequence
from pathlib import Path

from harvest.budget import rollouts_used
from harvest.config import STATE_FOLDER, BudgetSettings, Config, read_config
from harvest.formatting import duration
from harvest.models.prices import price_of, require_price
from harvest_core.records import FrozenModel
from ledger.calls import Cap, RoleCost, WallTime, read_costs, read_seconds
from ledger.history import read_history
from ledger.reader import SNAPSHOT, LedgerReader, open_snapshot
from ledger.records import CampaignRecord, Rollout, Stop
from splits import read_split

IN_EPISODES = ("backbone", "grounding", "judge")


class Spending(FrozenModel):
    dollars: float | None = 0.0
    """None when a price is unknown."""
    rollouts: int = 0
    """With the tries that faults spoiled."""
    hours: float = 0.0
    cap_reached: Cap | None = None
    """The cap that ended the last command, while the search can still go on."""
    costs: tuple[RoleCost, ...] = ()


class CostEstimate(FrozenModel):
    caps: BudgetSettings
    spent: Spending
    baseline_rollouts: int
    """Those still to run."""
    attempt_rollouts: int
    """One pass over the search and validation tasks."""
    test_rollouts: int
    most_attempts: int
    """Those that [search] still allows."""
    dollars_per_rollout: float | None
    hours_per_rollout: float | None
    role_dollars_per_attempt: float | None
    attempts_bought: dict[Cap, int | None]
    """For each cap, after the baseline and the sealed test. None until there is a pace to go by."""
    prices: dict[str, str]


def read_spending(reader: LedgerReader, campaign: int) -> Spending:
    costs, shift = read_costs(reader, campaign), reader.last(WallTime, campaign=campaign)
    return Spending(
        dollars=_total(costs),
        rollouts=rollouts_used(reader, campaign),
        hours=read_seconds(reader, campaign) / 3600,
        cap_reached=shift.cap if shift and not reader.count(Stop, campaign=campaign) else None,
        costs=costs,
    )


def spending_text(spending: Spending) -> str:
    lines = [f"Spent: {_money(spending.dollars)} in {duration(spending.hours * 3600)}."]
    lines += [
        f"  {cost.role} ({cost.model}): {cost.calls:,} calls, {cost.input_tokens:,} tokens in, "
        f"{cost.output_tokens:,} out, {_money(cost.dollars)}"
        for cost in spending.costs
        if cost.dollars != 0
    ]
    if spending.cap_reached:
        lines.append(f"A cap was reached. To go on, raise [budget] {spending.cap_reached} and run again.")
    return "\n".join(lines)


def estimate_cost(folder: Path, *, new: bool = False) -> CostEstimate:
    """Calls no model, runs nothing and writes nothing."""
    config = read_config(folder)
    split, search = read_split(folder / config.tasks.split), config.search
    each = (len(split.search) + len(split.validation)) * search.repeats
    spent, scored, decided, attempts = Spending(), 0, 0, search.rounds * search.attempts
    baseline, test, pace = each, 2 * split.seal.count * search.repeats, spent
    if (folder / STATE_FOLDER / SNAPSHOT).is_file():
        with open_snapshot(folder / STATE_FOLDER) as reader:
            campaign = reader.last(CampaignRecord, backbone=config.backbone.model)
            if campaign:
                history, scored = read_history(reader, campaign), reader.count(Rollout, campaign=campaign.id)
                pace, decided = (
                    read_spending(reader, campaign.id),
                    sum(bool(a.decision) for a in history.attempts),
                )
            if campaign and not new:
                spent, baseline = pace, 0 if history.rounds else max(0, each - scored)
                attempts -= len(history.promotions) * search.attempts + history.rejections(charged=True)
                attempts, test = 0 if history.stop else max(0, attempts), 0 if history.result else test
    prices = _prices(config)
    free = {spec for spec, price in prices.items() if price == "free"}
    per_rollout = _share([cost for cost in pace.costs if cost.role in IN_EPISODES], scored)
    per_rollout = 0.0 if free.issuperset((*config.backbone.specs, *config.judge.specs)) else per_rollout
    per_attempt = _share([cost for cost in pace.costs if cost.role not in IN_EPISODES], decided)
    per_attempt = 0.0 if free.issuperset(_role_models(config)) else per_attempt
    hours = pace.hours / scored if scored else None

    def bought(cap: float, used: float | None, rollout: float | None, roles: float | None) -> int | None:
        if used is None or rollout is None or roles is None:
            return None
        left, one = cap - used - (baseline + test) * rollout, each * rollout + roles
        return attempts if one == 0 else max(0, min(attempts, int(left // one)))

    rates: dict[Cap, tuple[float | None, float | None]] = {
        "dollars": (per_rollout, per_attempt),
        "rollouts": (1, 0),
        "hours": (hours, 0),
    }
    return CostEstimate(
        caps=config.budget,
        spent=spent,
        baseline_rollouts=baseline,
        attempt_rollouts=each,
        test_rollouts=test,
        most_attempts=attempts,
        dollars_per_rollout=per_rollout,
        hours_per_rollout=hours,
        role_dollars_per_attempt=per_attempt,
        attempts_bought={
            name: bought(cap, getattr(spent, name), *rate)
            for name, rate in rates.items()
            if (cap := getattr(config.budget, name)) is not None
        },
        prices=prices,
    )


def estimate_text(outlook: CostEstimate) -> str:
    lines = [
        f"Baseline: {outlook.baseline_rollouts:,} rollouts still to run.",
        f"Attempts: at most {outlook.most_attempts}, of {outlook.attempt_rollouts:,} rollouts a full pass.",
        f"Sealed test: {outlook.test_rollouts:,} rollouts.",
        *(f"{spec}: {price}." for spec, price in outlook.prices.items()),
    ]
    if outlook.hours_per_rollout is not None:
        lines.append(
            f"So far a rollout has taken {outlook.hours_per_rollout * 3600:.3g} s of the campaign's time and "
            f"cost {_money(outlook.dollars_per_rollout)}."
        )
    if outlook.role_dollars_per_attempt:
        lines.append(f"The roles have cost {_money(outlook.role_dollars_per_attempt)} an attempt.")
    for name, attempts in outlook.attempts_bought.items():
        used = getattr(outlook.spent, name)
        buys = (
            "what it buys is unknown until an attempt has been measured"
            if attempts is None
            else f"it buys {attempts} of the {outlook.most_attempts} attempts, with the baseline and the test"
        )
        lines.append(
            f"[budget] {name} = {getattr(outlook.caps, name):g}, {round(used or 0, 2):g} used: {buys}."
        )
    if not outlook.attempts_bought:
        lines.append("There is no cap. Set dollars, rollouts or hours under [budget].")
    return "\n".join(lines)


def _role_models(config: Config) -> list[str]:
    settings = config.roles.model_dump().values()
    return [
        spec for spec in settings if isinstance(spec, str) and ":" in spec and not spec.startswith("command:")
    ]


def _prices(config: Config) -> dict[str, str]:
    described = {}
    for spec in (*config.backbone.specs, *config.judge.specs, *_role_models(config)):
        require_price(spec, price := price_of(spec, config.prices, config.models), config.budget)
        if price is None:
            described[spec] = "price unknown"
        elif price.input or price.output:
            described[spec] = f"${price.input:g} in and ${price.output:g} out for a million tokens"
        else:
            described[spec] = "free"
    return described


def _total(costs: Sequence[RoleCost]) -> float | None:
    known = [cost.dollars for cost in costs if cost.dollars is not None]
    return sum(known) if len(known) == len(costs) else None


def _share(costs: Sequence[RoleCost], count: int) -> float | None:
    total = _total(costs)
    return total / count if count and total is not None else None


def _money(dollars: float | None) -> str:
    if dollars is None:
        return "an unknown sum"
    return f"${dollars:.2g}" if 0.0001 <= dollars < 0.1 else f"${dollars:,.2f}"
