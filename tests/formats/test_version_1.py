"""A campaign of format 1, which every release must open. support/version1.py says how it was made."""

import json
import re

import pytest

from harvest import Campaign
from harvest.campaign.clean import clean_campaign
from harvest.campaign.export import export_runs
from ledger.reader import open_snapshot
from ledger.writer import Ledger
from support.version1 import ARCHIVE, CLUSTERER, COLUMNS, all_text, unpack

pytestmark = pytest.mark.slow

ROWS = {
    "harnesses": 3,
    "rollouts": 64,
    "findings": 6,
    "modes": 2,
    "attempts": 2,
    "predictions": 2,
    "costs": 4,
}
ROWS |= {"judgings": 0, "variants": 0}


@pytest.fixture
def folder(tmp_path):
    return unpack(tmp_path)


def test_it_is_small_and_names_no_place(folder):
    assert ARCHIVE.stat().st_size < 250_000
    assert not re.findall(r"(?<![\w.*-])/(?:tmp|home|root|Users|work|usr|var|opt)/\S*", all_text(folder))


def test_the_steps_bring_it_to_the_tables_of_a_new_ledger(folder, tmp_path):
    with Ledger(folder / "state") as old, Ledger(tmp_path / "new") as new:
        assert old.query(COLUMNS) == new.query(COLUMNS), "A change to the tables needs a migration step."


def test_it_is_read_and_left_unchanged(folder):
    campaign, before = Campaign(folder), (folder / "state" / "ledger.duckdb").read_bytes()
    status = campaign.status()
    assert [attempt.decision for attempt in status.attempts] == ["reject", "promote"]
    assert (status.stop_reason, status.rollouts, status.test.gain) == ("round_cap", 64, 0.75)
    assert [cost.role for cost in status.spending.costs if cost.dollars] == ["clusterer"]

    with open_snapshot(folder / "state") as reader:
        views = [view["name"] for view in campaign.sql("SHOW TABLES")]
        rows = {view: len(reader.query(f"FROM {view}").rows) for view in views}
    assert ROWS.items() <= rows.items()

    campaign.report(folder / "report.html")
    page = (folder / "report.html").read_text()
    assert "Remember actions" in page and "data:image/png" in page and ">Frame missing<" not in page

    made = export_runs(folder, folder / "export", screens=4, judged=False)
    assert made.train and made.grounding and not made.left_out
    assert clean_campaign(folder, dry_run=True).duplicates == 0
    assert (folder / "state" / "ledger.duckdb").read_bytes() == before


def test_a_resume_and_a_further_campaign_pay_for_nothing_again(folder):
    campaign = Campaign(folder)
    paid = "SELECT id FROM rollouts UNION ALL SELECT id FROM records.calls ORDER BY id"
    before, finished = campaign.sql(paid), campaign.status()
    assert campaign.run().attempts == finished.attempts
    assert campaign.test() == finished.test

    # A later release may word its prompts otherwise, and a stored reply is only for the same words.
    settings = folder / "harvest.toml"
    settings.write_text(settings.read_text().replace(f"clusterer = {json.dumps(CLUSTERER)}", ""))
    again = campaign.run(new=True)
    assert (again.campaign, again.harness, again.rollouts) == (2, finished.harness, 0)
    assert campaign.test().gain == finished.test.gain
    assert campaign.sql(paid) == before
