"""The roots of every error that Harvest raises on purpose. Each message names the cause and the fix."""


class HarvestError(Exception):
    """Something failed. Finished work is kept."""

    exit_code = 1


class InputError(HarvestError):
    """A file, setting or argument is wrong."""

    exit_code = 2


class NewerFormatError(HarvestError):
    """A stored file was written by a later release."""

    def __init__(self, path: object) -> None:
        super().__init__(f"{path} has a newer format than this Harvest reads. Upgrade Harvest.")
