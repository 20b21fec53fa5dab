"""Harvest improves the harness around a frozen GUI model, from evidence."""

import importlib
from typing import TYPE_CHECKING

from harvest.errors import HarvestError, InputError

__all__ = ["Campaign", "HarvestError", "InputError", "SealedStatus", "Status", "Tried"]
__all__ += ["diagnose", "init", "inspect"]

if TYPE_CHECKING:
    from harvest.api import Campaign
    from harvest.campaign.status import SealedStatus, Status
    from harvest.campaign.try_harness import Tried
    from harvest.standalone import diagnose, init, inspect
else:
    # On demand, as every command and worker imports this package.
    _HOMES = {
        "Campaign": "api",
        "SealedStatus": "campaign.status",
        "Status": "campaign.status",
        "Tried": "campaign.try_harness",
        "diagnose": "standalone",
        "init": "standalone",
        "inspect": "standalone",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
