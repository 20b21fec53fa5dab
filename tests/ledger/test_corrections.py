"""Corrections reach the ledger whoever holds it, and readers see findings and modes as they leave them."""

import itertools

import pytest

from ledger import inbox
from ledger.corrections import read_corrections, read_sealed_corrections
from ledger.diagnosed import DiagnosedRun
from ledger.history import read_attempts
from ledger.reader import open_snapshot
from ledger.records import Correction, Finding, Mode, OriginalFinding, OriginalMode, SealOpening, Stop
from ledger.writer import Ledger, add_correction, open_locked
from support.ledgers import attempt, finding, mode

NUMBERS = itertools.count()


def correction(kind, subject=None, **fields):
    return Correction(id=f"c{next(NUMBERS)}", campaign=1, kind=kind, subject=subject, author="Ada", **fields)


def grouped(name, round=1, **findings):
    members = {"findings": tuple(findings), "tasks": tuple(sorted(set(findings.values())))}
    return mode(name, round, 0, f"{name} words").model_copy(update=members)


@pytest.mark.slow
def test_a_correction_arrives_whoever_holds_the_ledger_and_a_kill_neither_loses_nor_doubles_it(tmp_path):
    first, second, third = (correction("note", text=text) for text in "abc")
    with Ledger(tmp_path) as running:
        assert add_correction(tmp_path, first, seconds=60)
        with open_snapshot(tmp_path) as reader:
            assert reader.read(Correction) == running.read(Correction) == [first]
    with open_locked(tmp_path):  # it holds the lock and takes nothing in
        assert not add_correction(tmp_path, second, seconds=0)
    inbox.post(tmp_path, first)  # as if the writer had been killed before it deleted the file
    assert add_correction(tmp_path, third, seconds=60) and not inbox.waiting(tmp_path)
    with open_snapshot(tmp_path) as reader:
        assert reader.read(Correction) == [first, second, third]


@pytest.mark.slow
def test_readers_see_the_corrected_state_and_undoing_everything_restores_the_first(tmp_path):
    checked = {"verified": ("did", "mechanism"), "unverified": ("machine",)}
    findings = [finding(name, name.upper(), name).model_copy(update=checked) for name in "abcde"]
    for name, change in {
        "same words": {"rollout": "other"},
        "same run": {"did": "Reworded."},
        "same content": {"rollout": "replayed", "did": "Reworded."},
        "other step": {"step": 1},
        "other run": {"rollout": "other", "did": "Reworded."},
    }.items():
        findings.append(findings[0].model_copy(update={"id": name, "round": 2} | change))
    place = {"campaign": 1, "task_id": "A", "content": "alike", "analyst": "a:b"}
    seen = [DiagnosedRun(**place, round=n, rollout=run) for n, run in ((1, "a-A-0"), (2, "replayed"))]
    modes = [grouped("loop", a="A", b="B"), grouped("stall", c="C", d="D"), grouped("slip", e="E")]
    modes.append(grouped("loop", 2, **{"same words": "A", "other run": "A"}))
    made = [
        correction("reject", "a"),
        correction("amend", "b", mechanism="First.", counterfactual="Wait."),
        correction("amend", "b", mechanism="Second.", to_mode="slip"),
        correction("broken", "D"),
        correction("merge", "loop", to_mode="stall"),
        correction("rename", "slip", label="Slips"),
        correction("mute", "slip"),
    ]
    with Ledger(tmp_path) as ledger:
        ledger.add(*findings, *seen, *modes, *attempt(1, 1, "h1", "h2", "reject", "Title", "words"))
        assert ledger.read(Mode) == modes
        ledger.add(*made)
        standing = {each.id: each for each in ledger.read(Finding) if each.dropped is None}
        assert list(standing) == ["b", "c", "e", "other step", "other run"]
        amended = standing["b"]
        assert (amended.mechanism, amended.counterfactual, amended.verified) == ("Second.", "Wait.", ("did",))
        assert [(m.id, m.round, m.label, m.findings, m.tasks) for m in ledger.read(Mode)] == [
            ("slip", 1, "Slips", ("e", "b"), ("B", "E")),
            ("stall", 1, "Stall", ("c",), ("C",)),
            ("stall", 2, "Stall", ("other run",), ("A",)),
        ]
        assert ledger.read(Mode)[1].mechanism == "stall words Or: loop words"
        assert read_attempts(ledger)[0].plan.modes == ("stall",)
        assert read_corrections(ledger).amended == {"b"}
        sql = "SELECT id, muted, merged, tasks FROM modes WHERE round = 1 AND id IS NOT NULL ORDER BY id"
        assert ledger.query(sql).rows == (("slip", True, [], 2), ("stall", False, ["loop"], 1))
        assert ledger.query("SELECT mode, amended_by FROM findings WHERE id = 'b'").rows == (("slip", "Ada"),)
        assert [each.id for each in ledger.read(OriginalMode)] == [each.id for each in modes]
        assert not any(each.dropped for each in ledger.read(OriginalFinding))

        # Two people at once can merge in a circle.
        made += [correction("merge", "stall", to_mode="slip"), correction("merge", "slip", to_mode="stall")]
        ledger.add(*made[-2:])
        assert read_corrections(ledger).merged_into == {"loop": "stall", "slip": "stall"}

        ledger.add(*(correction("undo", each.id) for each in made))
        assert (ledger.read(Finding), ledger.read(Mode)) == (findings, modes)
        assert ledger.query("SELECT count(*) FROM corrections WHERE undone").rows == ((len(made),),)


def test_a_sealed_result_counts_the_corrections_that_could_have_reached_it(tmp_path):
    def search_and_open(campaign):
        stop = Stop(campaign=campaign, reason="rounds", selected="h")
        tasks = ("sealed-1", "0123abcd-0000-4000-8000-000000000000")
        return stop, SealOpening(id=campaign, campaign=campaign, commitment="", purpose="test", tasks=tasks)

    with Ledger(tmp_path) as ledger:
        ledger.add(*(correction("note", text=t) for t in ("See SEALED-1.", "Or 0123abcd", "sealed-12")))
        assert read_sealed_corrections(ledger, 1) is None
        ledger.add(*search_and_open(1), late := correction("mute", "loop"), correction("undo", late.id))
        ledger.add(*search_and_open(2))
        first, second = (read_sealed_corrections(ledger, campaign) for campaign in (1, 2))
    assert (first.during_search, first.after_opening, first.naming_sealed_tasks, first.since) == (3, 0, 2, 1)
    assert (second.during_search, second.after_opening, second.since) == (4, 1, 0)
    assert "after the seal had been opened" in second.notice and "after the seal" not in first.notice
