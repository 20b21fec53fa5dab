"""A made-up step 2, as a later release would ship it, meets a ledger of format 1."""

import shutil
import signal
import subprocess
import sys

import duckdb
import pytest

from harvest import Campaign
from ledger import records, schema
from ledger.errors import LedgerError
from ledger.reader import open_snapshot
from ledger.writer import Ledger

NEXT = len(schema.MIGRATIONS) + 1
STEP = """
ALTER TABLE records.epochs ADD COLUMN note VARCHAR;
UPDATE records.epochs SET note = fingerprint;
CREATE TABLE records.notes AS SELECT number, note FROM records.epochs -- with no semicolon
"""
# It dies once the step has run, or the transaction is committed, and before a snapshot is published.
KILLED = """
import os, pathlib, sys
from ledger import schema, writer
schema.MIGRATIONS.append(pathlib.Path(sys.argv[2]))
def die(*_): os.kill(os.getpid(), 9)
if sys.argv[3] == "midway":
    scripts_in = schema._scripts_in
    schema._scripts_in = lambda folder: die() if folder == schema.VIEWS else scripts_in(folder)
writer.Ledger.publish = die
writer.Ledger(pathlib.Path(sys.argv[1]))
"""


@pytest.fixture
def state(tmp_path):
    with Ledger(tmp_path / "state") as ledger:
        ledger.add(records.CampaignRecord(id=1, seed="s", backbone="b", terms="{}"))
        ledger.add(records.Epoch(setting="s", number=1, fingerprint="kept"))
    return tmp_path / "state"


@pytest.fixture
def step(tmp_path):
    (tmp_path / "step").mkdir()
    (tmp_path / "step" / "notes.sql").write_text(STEP)
    return tmp_path / "step"


def release_with(step, monkeypatch):
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, step])


def versions(path):
    with duckdb.connect(path) as connection:
        return connection.execute("SELECT max(version), count(*) FROM schema_version").fetchone()


def test_a_writer_applies_a_step_once_and_the_release_before_then_asks_for_an_upgrade(
    state, step, monkeypatch
):
    release_with(step, monkeypatch)
    for number in (2, 3):
        with Ledger(state) as ledger:
            ledger.add(records.CampaignRecord(id=number, seed="s", backbone="b", terms="{}"))
            assert ledger.query("FROM records.notes").rows == ((1, "kept"),)
    assert versions(state / "ledger.duckdb") == (NEXT, NEXT)

    monkeypatch.undo()
    before = (state / "ledger.duckdb").read_bytes()
    for opener in (Ledger, open_snapshot):
        with pytest.raises(LedgerError, match=rf"format {NEXT}.*Upgrade Harvest"):
            opener(state)
    assert (state / "ledger.duckdb").read_bytes() == before


@pytest.mark.slow
def test_reading_an_older_ledger_works_and_leaves_it_as_it_was(state, step, monkeypatch, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    before = (state / "ledger.duckdb").read_bytes()
    release_with(step, monkeypatch)
    campaign = Campaign(state.parent)
    assert campaign.status().seed == "s"
    assert campaign.sql("SELECT note FROM records.notes") == [{"note": "kept"}]
    assert (state / "ledger.duckdb").read_bytes() == before
    assert not list(scratch.iterdir())


def test_a_view_that_a_release_adds_needs_no_step(state, monkeypatch, tmp_path):
    monkeypatch.setattr(schema, "VIEWS", views := shutil.copytree(schema.VIEWS, tmp_path / "views"))
    (views / "99_seeds.sql").write_text("CREATE OR REPLACE VIEW seeds AS SELECT seed FROM records.campaigns")
    assert Campaign(state.parent).sql("FROM seeds") == [{"seed": "s"}]


@pytest.mark.slow
@pytest.mark.parametrize(("when", "version"), [("midway", NEXT - 1), ("committed", NEXT)])
def test_a_kill_leaves_one_format_or_the_other(state, step, monkeypatch, when, version):
    killed = subprocess.run([sys.executable, "-c", KILLED, state, step, when], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert versions(state / "live" / "ledger.duckdb") == (version, version)
    assert Campaign(state.parent).status().seed == "s"

    release_with(step, monkeypatch)
    with Ledger(state) as ledger:
        assert ledger.query("FROM records.notes").rows == ((1, "kept"),)


def test_a_step_that_fails_changes_nothing(state, step, monkeypatch):
    (step / "wrong.sql").write_text("SELECT error('made up')")
    release_with(step, monkeypatch)
    for opener in (Ledger, open_snapshot):
        with pytest.raises(LedgerError, match="made up"):
            opener(state)
    monkeypatch.undo()
    with Ledger(state) as ledger:
        assert ledger.count(records.CampaignRecord) == 1
        assert not ledger.query("FROM duckdb_tables() WHERE table_name = 'notes'").rows


@pytest.mark.parametrize("views", ["", "DROP VIEW records.views"], ids=["current views", "older views"])
def test_tables_that_do_not_match_the_format_are_named_and_the_disk_is_not_blamed(state, views):
    for path in (state / "ledger.duckdb", state / "live" / "ledger.duckdb"):
        with duckdb.connect(path) as connection:
            connection.execute(f"DROP TABLE records.stops; {views}")
    message = "^The ledger's tables do not match.*stops"
    with pytest.raises(LedgerError, match=message), open_snapshot(state) as reader:
        reader.read(records.Stop)
    with pytest.raises(LedgerError, match=message), Ledger(state) as ledger:
        ledger.add(records.Stop(campaign=1, reason="r", selected="s"))
