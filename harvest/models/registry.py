"""Opens each of a campaign's models once, and puts them all on one budget."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harvest.budget import Budget
from harvest.config import ModelSettings, Price
from harvest.config.types import ModelSpec
from harvest.models import open_model
from harvest.models.client import MeteredClient
from harvest.models.prices import cost_of, price_of, require_price, warn_if_price_is_assumed
from harvest.models.structured import StructuredClient
from ledger.calls import read_unpriced
from ledger.reader import LedgerReader


@dataclass
class ModelRegistry:
    """Keeps one MeteredClient for each model spec."""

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
                price, budget = price_of(spec, self.prices, self.models), self.budget
                require_price(spec, price, budget.caps)
                warn_if_price_is_assumed(ModelSpec(spec), price, settings)
                # Calls that were made while the price was unknown now count too.
                budget.add_spent(cost_of(read_unpriced(self.ledger, budget.campaign, spec), price) or 0)
                self._clients[spec] = MeteredClient(spec, model, settings, price, budget)
            return self._clients[spec]

    def structured(
        self, spec: str, role: str, attempt: Callable[[], int | None] = lambda: None
    ) -> StructuredClient:
        """Return a client that gives validated replies. Each call is tagged with what `attempt` returns."""
        return StructuredClient(self.client(spec), self.ledger, role, attempt)
