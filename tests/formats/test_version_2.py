"""A campaign of format 2, which every release must open. support/version2.py says how it was made."""

import pytest

from harvest import Campaign
from ledger.writer import Ledger
from support.version1 import COLUMNS, unpack
from support.version2 import ARCHIVE

pytestmark = pytest.mark.slow


def test_the_steps_bring_it_to_the_tables_of_a_new_ledger(tmp_path):
    with Ledger(unpack(tmp_path, ARCHIVE) / "state") as old, Ledger(tmp_path / "new") as new:
        assert old.query(COLUMNS) == new.query(COLUMNS), "A change to the tables needs a migration step."


def test_its_best_harness_is_read_without_the_strategy_that_named_it(tmp_path):
    campaign = Campaign(folder := unpack(tmp_path, ARCHIVE))
    settings = folder / "harvest.toml"
    settings.write_text(settings.read_text().replace("test_strategy_plugin", "uninstalled"))
    first, second = campaign.sql("SELECT harness FROM attempts WHERE decision = 'promote' ORDER BY attempt")
    assert campaign.status().harness == first["harness"] != second["harness"]
    campaign.report(folder / "report.html")
    assert f"→ <code>{first['harness'][:8]}</code>" in (folder / "report.html").read_text()
