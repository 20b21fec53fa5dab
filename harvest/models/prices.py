"""What calls cost. A model that is in no price table has an unknown price, never a price of zero."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from harvest.config import Price
from harvest.errors import InputError
from harvest.models.chat import ChatRequest, Image
from harvest.validation import validate_document
from harvest_core.files import read_toml
from ledger.calls import Tokens

FREE = Price(input=0, output=0)
MAX_TOKENS_IN_AN_IMAGE = 10_000
FRAMING_TOKENS = 2_000
"""Allows for what providers add to a prompt, such as the text that explains tools."""


def price_of(spec: str, prices: Mapping[str, Price]) -> Price | None:
    if spec in prices:
        return prices[spec]
    if spec.startswith(("local:", "handoff:")):
        return FREE
    return listed_prices().get(spec)


def price_for_cap(spec: str, given: Price | None, prices: Mapping[str, Price]) -> Price:
    """For a command that has --dollars and --price."""
    if (price := given or price_of(spec, prices)) is None:
        raise InputError(
            f"The price of {spec} is unknown, so spending cannot be capped. Give its dollars for a million "
            "tokens in and out, as in --price 2 10, or --price 0 0 for a server of your own."
        )
    return price


@cache
def listed_prices() -> Mapping[str, Price]:
    path = Path(__file__).with_suffix(".toml")
    listed = read_toml(path, "Install Harvest again, and give your own prices under [prices].")
    return {spec: validate_document(Price, price, str(path), under=(spec,)) for spec, price in listed.items()}


def cost_of(tokens: Tokens, price: Price | None) -> float | None:
    if price is None:
        return None
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    fresh = max(0, tokens.input - tokens.cache_read - tokens.cache_write)
    cached = tokens.cache_read * read + tokens.cache_write * write
    return (fresh * price.input + cached + tokens.output * price.output) / 1e6


def max_cost(most: Tokens, price: Price | None) -> float | None:
    if price is None:
        return None
    rate = max(price.input, price.cache_read or 0, price.cache_write or 0)
    return (most.input * rate + most.output * price.output) / 1e6


def token_upper_bound(text_bytes: int, images: int, output: int) -> Tokens:
    """No tokenizer makes more than one token of a byte."""
    return Tokens(input=text_bytes + images * MAX_TOKENS_IN_AN_IMAGE + FRAMING_TOKENS, output=output)


def request_token_bound(question: ChatRequest) -> Tokens:
    parts = [part for turn in question.conversation.turns for part in turn.parts]
    # The system prompt counts twice, as the schema in it is also sent apart.
    texts = [question.system, question.system, *(part for part in parts if isinstance(part, str))]
    return token_upper_bound(
        sum(len(text.encode(errors="replace")) for text in texts),
        sum(isinstance(part, Image) for part in parts),
        question.decoding.max_tokens,
    )
