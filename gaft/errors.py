"""GAFT's errors. Each is also the built-in exception that a caller of a library would expect."""

from harvest_core.errors import InputError


class MissingPathError(InputError, FileNotFoundError):
    """A folder of results or of task files does not exist."""


class InvalidArgumentError(InputError, ValueError):
    """An argument is out of range, or does not go with the others."""
