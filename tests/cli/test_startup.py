"""Commands start quickly because of what they do not import. benchmarks/scale.py has the times."""

import subprocess
import sys

import pytest

from ledger.writer import Ledger

LISTING = """
import runpy, sys
before = set(sys.modules)
try:
    runpy.run_module("harvest", run_name="__main__")
except SystemExit as ending:
    assert not ending.code
print(*set(sys.modules) - before, file=sys.stderr)
"""


def packages_imported(*arguments):
    done = subprocess.run(
        [sys.executable, "-c", LISTING, *arguments], capture_output=True, text=True, check=True
    )
    return {name.partition(".")[0] for name in done.stderr.split()} - sys.stdlib_module_names


def test_help_imports_no_package_but_click():
    assert packages_imported("--help") - {"harvest", "ledger", "splits", "gaft", "harvest_core"} == {"click"}


@pytest.mark.slow
def test_status_and_modes_import_nothing_for_models_pictures_or_statistics(tmp_path):
    Ledger(tmp_path / "state").close()
    heavy = {"anthropic", "openai", "torch", "cv2", "skimage", "numpy", "scipy", "pandas", "libcst", "jinja2"}
    for command in ("status", "modes"):
        imported = packages_imported("-C", tmp_path, command)
        assert "duckdb" in imported and not imported & heavy
