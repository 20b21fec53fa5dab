"""A campaign's models: one line to each, all on one budget."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harvest.budget import Budget
from harvest.config import BudgetSettings, ModelSettings, Price
from harvest.errors import InputError
from harvest.models import open_model
from harvest.models.client import MeteredClient
from harvest.models.prices import cost_of, price_of
from harvest.models.structured import StructuredClient
from ledger.calls import read_unpriced
from ledger.reader import LedgerReader


@dataclass
class ModelRegistry:
    budget: Budget
    ledger: LedgerReader
    """Holds earlier calls, and the replies that need not be bought again."""
    folder: Path = field(default_factory=Path)
    models: Mapping[str, ModelSettings] = field(default_factory=dict)
    prices: Mapping[str, Price] = field(default_factory=dict)
    _clients: dict[str, MeteredClient] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def client(self, spec: str) -> MeteredClient:
        with self._lock:
            if spec not in self._clients:
                settings = self.models.get(spec, ModelSettings())
                model = open_model(spec, settings, self.folder)
                require_price(spec, self.prices, self.budget.caps)
                price, budget = price_of(spec, self.prices), self.budget
                budget.count(cost_of(read_unpriced(self.ledger, budget.campaign, spec), price) or 0)
                self._clients[spec] = MeteredClient(spec, model, settings, price, budget)
            return self._clients[spec]

    def structured(
        self, spec: str, role: str, attempt: Callable[[], int | None] = lambda: None
    ) -> StructuredClient:
        """A client that returns validated replies. Each call is tagged with what `attempt` returns."""
        return StructuredClient(self.client(spec), self.ledger, role, attempt)


def require_price(spec: str, prices: Mapping[str, Price], caps: BudgetSettings) -> None:
    if caps.dollars is not None and price_of(spec, prices) is None:
        raise InputError(
            f"[budget] dollars cannot be enforced, as the price of {spec} is unknown. Under [prices], add "
            f'"{spec}" = {{ input = 0, output = 0 }} with its dollars for a million tokens, or drop the cap.'
        )
