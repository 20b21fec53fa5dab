"""The ledger's errors. Each message names the cause and the fix."""

from harvest_core.errors import HarvestError, InputError


class LedgerError(HarvestError):
    """The ledger could not be opened or written. What it held is kept."""


class QueryError(InputError):
    """A user's SQL is wrong, or asks for more than reading."""
