"""The model-driven Engineer's tools, and their limits."""

import codecs
import shutil
from dataclasses import replace

import pytest

from harvest.config import BackboneSettings, Config, HarnessSettings
from harvest.errors import HarvestError
from harvest.roles.llm import files
from harvest.roles.llm.engineer import ModelEngineer
from harvest.roles.llm.files import HarnessFiles, ToolError
from harvest.roles.prompting import RolePrompts
from harvest.roles.view import Brief
from ledger.records import Plan
from support.campaigns import RANKER
from support.evidence import LAMP, evidence, view_of
from support.scripted import Scripted, call, turn

RULES = HarnessSettings(
    read_only=("reranker.py", "tests/*"), tests=("-m", "unittest", "discover", "-s", "tests")
)
CONFIG = Config(backbone=BackboneSettings(model="a:b"), harness=RULES)
TEXTS = dict.fromkeys(("title", "mechanism", "change", "base"), "Words")
PLAN = Plan(**TEXTS, modes=(), locations=(), predictions=(), attempt=1, campaign=1, round=1)


def copy(folder):
    return shutil.copytree(RANKER, folder, ignore=shutil.ignore_patterns("__pycache__"))


@pytest.fixture
def folder(tmp_path):
    return copy(tmp_path / "harness")


@pytest.fixture
def brief(tmp_path):
    return Brief(view_of(evidence(tmp_path, {"a": ([(LAMP, 0)], 0)})), RULES, (), (), ())


def patch(brief, folder, *turns):
    model = Scripted(*turns)
    ModelEngineer(model, RolePrompts(), CONFIG).patch(brief, PLAN, folder, None)
    return model


@pytest.mark.parametrize("gated", [True, False])
def test_it_is_told_of_the_gates_only_if_the_strategy_has_them(folder, brief, gated):
    system = patch(replace(brief, gated=gated), folder, turn(call("finish"))).asked[0].system
    assert ("4. Behaviour" in system, "without doing worse on either" in system) == (gated, gated)
    assert ("decide nothing" in system) != gated


def test_no_path_leads_out_of_the_copy(tmp_path, folder, brief):
    canary = tmp_path / "outside.py"
    canary.write_text("CANARY")
    (folder / "link.py").symlink_to(canary)
    (folder / "door").symlink_to(tmp_path)
    (folder / "settle.py").symlink_to(tmp_path / "new.py")
    paths = [
        "../outside.py",
        str(canary),
        "link.py",
        "door/outside.py",
        "tests/../../outside.py",
        "a\0.py",
        "x" * 300,
    ]
    turns = [
        turn(
            call("read", path=p, first_line=1),
            call("create", path=p, text=""),
            call("delete", path=p),
            call("list", path=p),
        )
        for p in paths
    ]
    last = turn(call("search", text="canary"), call("apply_remedy", name="settle"))
    model = patch(brief, folder, *turns, last, turn(call("finish")))
    assert [model.heard(n + 1).count("FAILED") for n in range(len(paths))] == [4] * len(paths)
    assert not any("CANARY" in model.heard(n) for n in range(len(model.asked)))
    assert canary.read_text() == "CANARY" and not (tmp_path / "new.py").exists()


@pytest.mark.parametrize("path", ["reranker.py", "./reranker.py", "tests//new.py", "notes.txt", ".git/x.py"])
def test_only_editable_files_are_written(folder, path):
    with pytest.raises(ToolError):
        HarnessFiles(folder, RULES).write(path, "")


def test_a_model_that_never_plans_does_not_end_the_campaign(folder, brief, capsys):
    with pytest.raises(HarvestError, match="no valid plan"):
        ModelEngineer(Scripted(lambda conversation: turn()), RolePrompts(), CONFIG).plan(brief, folder)
    assert (
        ModelEngineer(Scripted(turn(call("end_search", reason="All solved."))), RolePrompts(), CONFIG).plan(
            brief, folder
        )
        is None
    )
    assert "nothing left to try: All solved." in capsys.readouterr().err


def test_a_failed_edit_holds_back_the_finish(folder, brief):
    ambiguous = call("edit", path="agent.py", old="options", new="")
    remedy = call("apply_remedy", name="untried_first")
    model = patch(brief, folder, turn(ambiguous, call("finish")), turn(remedy, call("finish")))
    assert "exactly once" in model.heard() and "finish, FAILED" in model.heard()
    assert (folder / "untried_first.py").exists()


def test_a_remedy_that_does_not_fit_is_refused_with_the_reason(folder, brief):
    model = patch(brief, folder, turn(call("apply_remedy", name="compaction")), turn(call("finish")))
    assert "compaction does not fit this harness: agent.py does not use `build_messages`." in model.heard()


@pytest.mark.slow
def test_failing_tests_read_the_same_each_time_and_leave_nothing_behind(tmp_path, brief):
    test = "import unittest\nclass T(unittest.TestCase):\n    def test(self):\n        self.fail(object())\n"
    asked = []
    for name in ("one", "two"):
        folder = copy(tmp_path / name)
        (folder / "tests" / "test_agent.py").write_text(f"open('litter.py', 'w').close()\n{test}")
        model = patch(brief, folder, turn(call("run_tests")), turn(call("finish")))
        assert "AssertionError" in model.heard() and not (folder / "litter.py").exists()
        asked.append(model.asked)
    assert asked[0] == asked[1]


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
def test_edits_keep_a_byte_order_mark_and_line_ends_and_long_files_come_in_pages(folder, monkeypatch, mark):
    monkeypatch.setattr(files, "MAX_PAGE_CHARS", 13)
    (folder / "a.py").write_bytes(mark + b"a = 1\r\nb = 2\r\nc = 3\r\n")
    harness = HarnessFiles(folder, RULES)
    harness.edit("a.py", "a = 1\nb = 2", "a = 1\nb = 5")
    assert (folder / "a.py").read_bytes() == mark + b"a = 1\r\nb = 5\r\nc = 3\r\n"
    assert harness.read_page("a.py", 1) == "a = 1\nb = 5\n[The file goes on at line 3.]"
    assert harness.read_page("a.py", 3) == "c = 3\n"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_file_that_is_not_utf8_is_neither_read_nor_edited(folder, encoding):
    (folder / "a.py").write_text("a = 'é'", encoding=encoding)
    with pytest.raises(ToolError, match="not UTF-8 text"):
        HarnessFiles(folder, RULES).read_page("a.py", 1)
    with pytest.raises(ToolError, match="not UTF-8 text"):
        HarnessFiles(folder, RULES).edit("a.py", "a", "b")


def test_reading_stops_before_it_overflows_a_context(folder, brief):
    (folder / "long.txt").write_text("a line of text\n" * 2000)
    reads = [call("read", path="long.txt", first_line=1)] * 12
    model = patch(brief, folder, turn(*reads), turn(call("finish")))
    assert model.heard().count("no room to read more") == 1
