"""Paths in the settings. They count from the campaign's folder, wherever Harvest is run."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import Field

PathText = Annotated[str, Field(pattern=r"^[^\x00]+$", max_length=4000)]


def anchor(path: str, campaign: Path) -> str:
    """Make a path absolute, counting from the campaign. Links stay, as a virtual environment needs them."""
    return str(campaign.absolute() / os.path.expanduser(path))  # noqa: PTH111 - it never raises
