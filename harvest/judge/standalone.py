"""A judge outside any campaign: its replies and its spending are kept in a folder of its own."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harvest.budget import Budget
from harvest.config import FILE_NAME, STATE_FOLDER, BudgetSettings, ModelSettings, Price, read_config
from harvest.errors import InputError
from harvest.models import open_model
from harvest.models.prices import price_for_cap
from harvest.models.registry import ModelRegistry
from harvest.models.structured import StructuredClient
from ledger.writer import Ledger

ROLE = "judge"
BATCHED_AT_ONCE = 32


@dataclass(frozen=True)
class Limits:
    """None leaves a setting to harvest.toml, if there is one."""

    dollars: float
    price: Price | None = None
    concurrency: int | None = None
    max_tokens: int | None = None


@dataclass(frozen=True)
class Standalone:
    asker: StructuredClient
    at_once: int
    served: str
    effort: str | None


@contextlib.contextmanager
def open_standalone(spec: str, folder: Path, out: Path, limits: Limits) -> Iterator[Standalone]:
    if (out / FILE_NAME).exists():
        raise InputError(f"{out} holds a campaign. Give --out a folder of its own.")
    config = read_config(folder) if (folder / FILE_NAME).exists() else None
    chosen = {"concurrency": limits.concurrency, "max_tokens": limits.max_tokens}
    settings = (config.models if config else {}).get(spec, ModelSettings())
    settings = settings.model_copy(update={name: value for name, value in chosen.items() if value})
    model = open_model(spec, settings, folder)
    at_once = settings.concurrency
    if "concurrency" not in settings.model_fields_set and spec.startswith(("local:", "handoff:")):
        at_once = BATCHED_AT_ONCE
    price = price_for_cap(spec, limits.price, config.prices if config else {}, {spec: settings})
    served = model.fingerprint()
    with Ledger(out / STATE_FOLDER) as ledger:
        budget = Budget(ledger, 0, BudgetSettings(dollars=limits.dollars), cap_option="--dollars")
        with budget.track_time():
            models = ModelRegistry(budget, ledger, folder, {spec: settings}, {spec: price})
            yield Standalone(models.structured(spec, ROLE), at_once, served, settings.effort)
