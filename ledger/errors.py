"""The ledger's errors. Each message names the cause and the fix."""

from harvest_core.errors import HarvestError, InputError


class LedgerError(HarvestError):
    """The ledger could not be opened or written. What it held is kept."""


class LedgerBusyError(LedgerError):
    """Another process holds the write lock."""


class TablesDifferError(LedgerError):
    """The ledger's tables are not those of the format that it claims."""

    def __init__(self, cause: object) -> None:
        super().__init__(
            f"The ledger's tables do not match its format: {str(cause).splitlines()[0]}\n"
            "They were changed by hand, or written by an unreleased Harvest. No record is lost. "
            "Use the Harvest that wrote it, or restore the state folder from a copy."
        )


class QueryError(InputError):
    """A user's SQL is wrong, or asks for more than reading."""
