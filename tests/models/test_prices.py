import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers

from harvest.budget import Budget
from harvest.config import BudgetSettings, ModelSettings, Price
from harvest.errors import BudgetError, InputError
from harvest.models.prices import FREE, cost_of, max_cost, price_of
from harvest.models.registry import ModelRegistry
from ledger.calls import ModelCall, Tokens
from support.services import Count, asking

WELL_KNOWN = [
    "openai:gpt-4o",
    "openai:gpt-4.1-mini-2025-04-14",
    "openai:gpt-5",
    "openai:o3",
    "anthropic:claude-sonnet-5",
    "anthropic:claude-haiku-4-5",
    "anthropic:claude-sonnet-4-5-20250929",
    "anthropic:claude-sonnet-4-20250514",
]


def capped(ledger, dollars, **fields):
    return ModelRegistry(Budget(ledger, 1, BudgetSettings(dollars=dollars)), ledger, **fields)


@pytest.mark.slow
@pytest.mark.parametrize("spec", WELL_KNOWN)
def test_a_dollar_cap_works_for_a_well_known_model_with_no_price_given(service, ledger, capsys, spec):
    capped(ledger, 5).structured(spec, "analyst").ask(asking("1"), Count)
    provider, name = spec.split(":")
    usage = Usage(input_tokens=1000, cache_read_tokens=400, output_tokens=100)
    listed = float(calc_price(usage, name, provider_id=provider).total_price)
    assert ledger.last(ModelCall).dollars == pytest.approx(listed) and listed > 0
    assert "through 127.0.0.1, and counted at its vendor's price" in capsys.readouterr().err
    with pytest.raises(BudgetError, match="is spent"):
        capped(ledger, 2 * listed).structured(spec, "analyst").ask(asking("2"), Count)
    assert len(service.requests) == 1


@pytest.mark.parametrize(
    "spec",
    [
        "openai:gpt-oss-120b",
        "openai:Qwen/Qwen3-VL-8B-Instruct",
        "openai:claude-sonnet-5",
        "openai:gpt-5-nano-distilled",
        "openai:ft:gpt-4-0613:acme::abc",
        "openai:text-embedding-3-small",
        "anthropic:claude-opus-4-10",
        "anthropic:claude-haiku-4-5-mine",
        "my.Provider:gpt-4o",
    ],
)
def test_a_name_that_only_resembles_a_vendors_model_has_no_price(spec):
    assert price_of(spec, {}) is None


def test_a_server_of_ones_own_does_not_get_the_vendors_price(ledger):
    own = {"openai:gpt-4o": ModelSettings(base_url="http://127.0.0.1:1/v1")}
    with pytest.raises(InputError, match="price of openai:gpt-4o is unknown"):
        capped(ledger, 5, models=own).client("openai:gpt-4o")
    vendor = {"openai:gpt-4o": ModelSettings(base_url="https://api.openai.com/v1")}
    assert price_of("openai:gpt-4o", {}, vendor).output == 10


def test_the_first_releases_price_stays_on_any_server():
    spec = "anthropic:claude-sonnet-5"
    price = price_of(spec, {}, {spec: ModelSettings(base_url="http://127.0.0.1:1")})
    assert (price.input, price.output, price.cache_read, price.cache_write) == (2, 10, 0.2, 2.5)


def test_the_users_price_wins_and_local_models_are_free():
    mine = Price(input=1, output=1)
    assert price_of("openai:gpt-5", {"openai:gpt-5": mine}) is mine
    assert price_of("local:gpt-5", {}) == price_of("handoff:desk", {}) == FREE


@pytest.mark.parametrize(
    "provider", [p for p in providers if p.id in ("openai", "anthropic")], ids=lambda p: p.id
)
def test_every_listed_price_agrees_with_the_table_in_each_tier_and_is_covered_by_the_reservation(provider):
    priced = {m.id: price for m in provider.models if (price := price_of(f"{provider.id}:{m.id}", {}))}
    assert len(priced) > 10 and any(price.tiers for price in priced.values())
    for name, price in priced.items():
        for size in (1000, *(start + step for start in price.tiers for step in (0, 1))):
            tokens = Tokens(input=size, output=500, cache_read=100)
            usage = Usage(input_tokens=size, output_tokens=500, cache_read_tokens=100)
            listed = float(calc_price(usage, name, provider_id=provider.id).total_price)
            assert cost_of(tokens, price) == pytest.approx(listed), name
            assert listed <= max_cost(Tokens(input=size, output=500), price) + 1e-12, name
