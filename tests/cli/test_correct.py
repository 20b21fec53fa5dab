"""`harvest correct`: what it refuses, and a diagnosis that is corrected and made again."""

import json

import pytest
from click.testing import CliRunner

from harvest import Campaign, InputError
from harvest.campaign.corrections import correct
from harvest.campaign.corrections.guidance import WITHHELD, build_guidance
from harvest.cli import cli
from harvest.roles.view import TurnedDown
from ledger.corrections import read_corrections
from ledger.reader import open_snapshot
from support.evidence import LAMP, run_facts
from support.ledgers import SEARCH, VALIDATION, write_story

pytestmark = pytest.mark.slow


def run(folder, *arguments, **options):
    return CliRunner().invoke(cli, ["-C", str(folder), *map(str, arguments)], **options)


def test_bad_input_names_the_fix_and_records_nothing(tmp_path):
    folder = write_story(tmp_path)
    for arguments, fix in {
        ("reject", "nothing"): "FROM findings",
        ("amend", "grouped"): "one of: did, machine, mechanism",
        ("amend", "grouped", "--mode", "stall"): "give one of: loop",
        ("mute", "lop"): "Did you mean loop? `harvest modes`",
        ("merge", "loop", "Loop"): "two different modes",
        ("rename", "loop", "STALL"): "merge the two modes",
        ("turn-down", "nine"): "`harvest status`",
        ("undo", "abcd"): "`harvest correct list`",
        ("note", " \n"): "The note is empty",
        ("note", "x" * 2000): "Shorten it to 1,500",
        ("note", f"Mind {VALIDATION[0].upper()}."): "a validation task",
    }.items():
        result = run(folder, "correct", *arguments)
        assert (result.exit_code, fix in result.stderr) == (2, True), result.output
    held_out, unknown = (
        run(folder, "correct", "broken", name).stderr for name in (VALIDATION[0], "held-out-six")
    )
    assert held_out.replace(VALIDATION[0], "held-out-six") == unknown and "There is no" in unknown
    with pytest.raises(InputError, match="It takes: text, to_mode"):
        Campaign(folder).correct("merge", "loop", into="stall")
    assert Campaign(folder).corrections() == []


@pytest.mark.heavy
def test_a_reviewers_reason_is_always_recorded_and_reaches_the_engineer_unless_it_names_a_held_out_task(
    tmp_path,
):
    folder = write_story(tmp_path)
    first = correct(folder, "turn_down", 1, text="Too\x1b risky.\r\n\ud83d", author=" Ada\nL. ").correction
    assert correct(folder, "turn_down", "1", text=first.text).correction == first and first.author == "Ada L."
    correct(folder, "turn_down", 3, text=f"It breaks {VALIDATION[0]}. {'Long. ' * 999}")
    with open_snapshot(folder / "state") as reader:
        guidance = build_guidance(reader, read_corrections(reader), (), (), {*VALIDATION})
    assert guidance.turned_down == (
        TurnedDown(1, "First", "Too  risky.\n?"),
        TurnedDown(3, "Second", WITHHELD),
    )


@pytest.mark.heavy
def test_a_diagnosis_keeps_its_corrections_when_more_runs_are_read(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    logs, out = tmp_path / "logs", tmp_path / "out"

    def diagnose(*tasks):
        for task in tasks:
            run_facts(logs / "lamp" / task, [(LAMP, 0)] * 4, 0)
        return json.loads(run(tmp_path, "diagnose", logs, "--out", out, "--json").stdout)

    first = diagnose(*SEARCH, "search-three")
    (mode,), rejected = first["modes"], first["findings"][0]
    for arguments in (("reject", rejected["id"]), ("broken", SEARCH[1]), ("rename", mode["id"], "Dead lamp")):
        assert run(out, "correct", *arguments).exit_code == 0
    noted = run(out, "correct", "note", "-", "--json", input="Ünder\r\nstood\r\n".encode("utf-16"))
    assert json.loads(noted.stdout)["text"] == "Ünder\nstood" and "No Engineer works" in noted.stdout

    (mode,) = diagnose("search-four")["modes"]
    assert (mode["label"], mode["tasks"]) == ("Dead lamp", ["search-four", "search-three"])
    assert "Dead lamp" in run(out, "modes").stdout and "Dead lamp" in (out / "report.html").read_text()
