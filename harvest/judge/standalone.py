"""Opens a judge's model outside any campaign. Its replies and spending are kept in a folder of their own."""

import contextlib
from collections.abc import Iterator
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


@contextlib.contextmanager
def open_judge_model(
    spec: str, folder: Path, out: Path, dollars: float, price: Price | None, **overrides: int | None
) -> Iterator[StructuredClient]:
    """Open the model under a cap in dollars. `overrides` replace its settings in harvest.toml, if any."""
    if (out / FILE_NAME).exists():
        raise InputError(f"{out} holds a campaign. Give --out a folder of its own.")
    config = read_config(folder) if (folder / FILE_NAME).exists() else None
    settings = (config.models if config else {}).get(spec, ModelSettings())
    models = {spec: settings.model_copy(update={name: value for name, value in overrides.items() if value})}
    open_model(spec, models[spec], folder)  # so that a wrong spec or key is refused before `out` is made
    prices = {spec: price_for_cap(spec, price, config.prices if config else {}, models)}
    with Ledger(out / STATE_FOLDER) as ledger:
        budget = Budget(ledger, 0, BudgetSettings(dollars=dollars), cap_option="--dollars")
        with budget.track_time():
            yield ModelRegistry(budget, ledger, folder, models, prices).structured(spec, ROLE)
