import os
import shutil
import subprocess
import sys

import pytest

from ledger import records
from ledger.errors import LedgerError, QueryError
from ledger.reader import open_snapshot
from ledger.records import CampaignRecord, Plan, Prediction, SignalCheck, Stop
from ledger.replays import count_crashed
from ledger.writer import Ledger


def campaign(number):
    return CampaignRecord(id=number, seed="s", backbone="b", terms="{}")


def test_every_record_has_a_table_with_its_fields(tmp_path):
    kinds = records.Record.__subclasses__()
    with Ledger(tmp_path) as ledger:
        columns = {k.table: set(ledger.query(f"FROM records.{k.table}").columns) for k in kinds}
    assert len(kinds) > 10
    assert columns == {kind.table: set(kind.model_fields) for kind in kinds}


def test_nested_records_and_awkward_text_come_back_unchanged(tmp_path):
    text = 'it\'s "odd"; DROP TABLE x; \\ \n \u30d8\u30eb\u30d7 \U0001f331 \0'
    predictions = (
        Prediction(id="P1", statement=text, tasks=("a", text), check=SignalCheck(fewer="repeat")),
        Prediction(id="P2", statement="", tasks=()),
    )
    words = dict.fromkeys(("base", "title", "mechanism", "change"), text)
    plan = Plan(**words, attempt=1, campaign=1, round=1, modes=(), locations=(), predictions=predictions)
    with Ledger(tmp_path) as ledger:
        ledger.add(plan)
    with open_snapshot(tmp_path) as reader:
        assert reader.read(Plan, title=text) == [plan]
        assert reader.read(Plan, attempt=[2, 3]) == reader.read(Plan, attempt=[]) == []


def test_a_batch_is_all_or_nothing_and_records_never_change(tmp_path):
    with Ledger(tmp_path) as ledger:
        ledger.add(campaign(1))
        with pytest.raises(LedgerError, match="never change"):
            ledger.add(Stop(campaign=1, reason="r", selected="s"), campaign(1))
        assert (ledger.count(CampaignRecord), ledger.count(Stop)) == (1, 0)


def test_a_reader_left_open_does_not_stall_the_writer(tmp_path):
    script = "import duckdb, sys; c = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); input()"
    with Ledger(tmp_path) as ledger:
        command = [sys.executable, "-c", script, tmp_path / "ledger.duckdb"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as analyst:
            analyst.stdout.readline()
            ledger.add(campaign(1))
            ledger.publish()
            with open_snapshot(tmp_path) as reader:
                assert reader.count(CampaignRecord) == 1
            analyst.communicate(b"\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM records.campaigns",
        "COPY rollouts TO '{other}'",
        "FROM read_text('{other}')",
        "ATTACH '{other}'",
        "SET enable_external_access = true",
        "SELECT 1; SELECT 2",
        "SELECT nothing FROM nowhere",
    ],
)
def test_a_query_can_only_read_the_ledger(tmp_path, sql):
    (other := tmp_path / "other.txt").write_text("untouched")
    Ledger(tmp_path / "state").close()
    with open_snapshot(tmp_path / "state") as reader, pytest.raises(QueryError):
        reader.query(sql.format(other=other))
    assert other.read_text() == "untouched"


def test_a_writer_never_gives_a_stale_answer(tmp_path):
    with Ledger(tmp_path) as ledger:
        for number in (1, 2):
            ledger.read(CampaignRecord).clear()
            assert (len(ledger.read(CampaignRecord)), ledger.last(CampaignRecord, id=number)) == (
                number - 1,
                None,
            )
            ledger.add(added := campaign(number))
            assert ledger.read(CampaignRecord)[-1] == ledger.last(CampaignRecord, id=number) == added


def overwrite_the_data(path):
    header = path.read_bytes()[: 3 * 4096]
    path.write_bytes(header.ljust(path.stat().st_size, b"x"))


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: os.truncate(path, path.stat().st_size // 2),
    "overwritten": overwrite_the_data,
    "older": lambda path: shutil.copyfile(path.with_name("older"), path),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_ledger_is_restored_from_its_snapshot(tmp_path, damage):
    live = tmp_path / "live" / "ledger.duckdb"
    with Ledger(tmp_path) as ledger:
        shutil.copyfile(live, live.with_name("older"))
        ledger.add(first := campaign(1))
    DAMAGE[damage](live)
    damaged = live.read_bytes()
    with Ledger(tmp_path) as ledger:
        assert (ledger.read(CampaignRecord), ledger.damaged_copy.read_bytes()) == ([first], damaged)
    with open_snapshot(tmp_path) as reader:
        assert reader.read(CampaignRecord) == [first]


def test_a_damaged_snapshot_is_replaced_from_the_ledger(tmp_path):
    with Ledger(tmp_path) as ledger:
        ledger.add(first := campaign(1))
    overwrite_the_data(tmp_path / "ledger.duckdb")
    with Ledger(tmp_path) as ledger, open_snapshot(tmp_path) as reader:
        assert (ledger.damaged_copy, reader.read(CampaignRecord)) == (None, [first])


def test_an_unchanged_replay_of_a_crash_is_no_second_crash(tmp_path):
    words = dict.fromkeys(
        ("harness", "backbone", "setting", "domain", "task_id", "draw", "error", "path"), "x"
    )
    numbers = dict.fromkeys(("campaign", "epoch", "repeat", "score", "steps", "seconds"), 1)

    def run(name, status="crashed", **more):
        return records.Rollout(**words, **numbers, id=name, split="search", status=status, usage={}, **more)

    with Ledger(tmp_path) as ledger:
        ledger.add(run("a"), run("a replayed", source="a", live=False), run("b", "completed"))
        assert count_crashed(ledger, 1) == 1
        ledger.add(run("a continued", source="a"), run("b crashes offline", source="b", live=False))
        assert count_crashed(ledger, 1) == 3
