"""Checks that a campaign can run unattended."""

from pathlib import Path

from harvest.config import FILE_NAME, STATE_FOLDER, BudgetSettings, read_config
from harvest.errors import HarvestError, InputError
from ledger.reader import SNAPSHOT


def require_nightly_setup(folder: Path, *, fresh: bool) -> None:
    """Require a budget, and a ledger unless `fresh`. A lost ledger looks just like a first night."""
    if read_config(folder).budget == BudgetSettings():
        raise InputError(
            f"An unattended run needs a cap. Set dollars, rollouts or hours under [budget] in {FILE_NAME}."
        )
    state = folder / STATE_FOLDER
    if not fresh and not (state / SNAPSHOT).is_file():
        raise HarvestError(
            f"There is no ledger in {state}: the cache was lost, or this is the first night. Nothing was "
            "run. Restore the folder, or add --new (the Action's `fresh` input) to begin with no memory "
            "of earlier attempts, paying again for their rollouts."
        )
