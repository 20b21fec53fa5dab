"""The roots of every error that Harvest raises on purpose. Each message names the cause and the fix."""


class HarvestError(Exception):
    """Something failed. Finished work is kept."""

    exit_code = 1


class InputError(HarvestError):
    """A file, setting or argument is wrong."""

    exit_code = 2
