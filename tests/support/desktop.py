"""Marks tests that need the local desktop. With HARVEST_TEST_DESKTOP set, they fail instead of skipping."""

import os

import pytest

from harvest.envs.desktop.machine import fingerprint
from harvest.errors import HarvestError


def _why_no_desktop():
    try:
        fingerprint()
    except HarvestError as error:
        return str(error)
    return ""


_reason = "" if os.environ.get("HARVEST_TEST_DESKTOP") else _why_no_desktop()
needs_desktop = pytest.mark.skipif(bool(_reason), reason=_reason)
