from dataclasses import replace

import pytest

from harvest.config import HarnessSettings
from harvest.roles.advice import explain_no_idea
from harvest.roles.engineer import BuiltinEngineer
from harvest.roles.remedies import LIBRARY
from harvest.roles.view import Brief, Guidance
from ledger.records import Finding, Mode
from support.evidence import GO, LAMP, evidence, view_of

RULES = HarnessSettings()
AGENT = "class Agent:\n    def reset(self): pass\n    def predict(self, instruction, obs): return '', []\n"
LOOPS, WORKS = [(LAMP, 255), (LAMP, 255)], [(LAMP, 255), (GO, 128)]


@pytest.fixture
def harness(tmp_path):
    (folder := tmp_path / "harness").mkdir()
    (folder / "agent.py").write_text(AGENT)
    return folder


def brief_on(folder, signals, shared=()):
    """Each task has one looping run, whose finding has this signal. The `shared` tasks make a mode."""
    tasks = [evidence(folder / "runs", {name: (LOOPS, 0)}, name) for name in signals]
    words = dict.fromkeys(("harness", "outcome", "did", "machine", "mechanism", "domain", "category"), "x")
    findings = [
        Finding(
            **words,
            id=name,
            rollout=name,
            task_id=name,
            signal=signal,
            step=1,
            campaign=1,
            round=1,
            dropped=None,
        )
        for name, signal in signals.items()
    ]
    words = dict.fromkeys(("category", "label", "mechanism", "membership_test", "behavioural_target"), "x")
    mode = Mode(id="m", campaign=1, round=1, signal="repeat", findings=shared, tasks=shared, **words)
    return Brief(view_of(*tasks), RULES, tuple(findings), (mode,) if shared else (), ())


def test_a_prediction_takes_in_a_task_of_no_mode_that_the_remedy_may_help(tmp_path, harness):
    brief = brief_on(tmp_path, {"a": "repeat", "b": "repeat", "c": "stall", "d": "gave_up"}, ("a", "b"))
    assert BuiltinEngineer().plan(brief, harness).predictions[0].tasks == ("a", "b", "c")


def test_two_tasks_that_one_remedy_answers_need_no_mode_but_one_task_is_too_few(tmp_path, harness):
    proposal = BuiltinEngineer().plan(brief_on(tmp_path / "two", {"a": "repeat", "b": "stall"}), harness)
    assert (proposal.remedy, proposal.modes, proposal.predictions[0].tasks) == (
        "loop_warning",
        (),
        ("a", "b"),
    )
    assert BuiltinEngineer().plan(brief_on(tmp_path / "one", {"a": "repeat"}), harness) is None


def test_a_merged_mode_keeps_the_remedies_of_its_parts_and_a_muted_one_gets_none(tmp_path, harness):
    brief = brief_on(tmp_path, {"a": "repeat", "b": "repeat", "c": None}, ("a", "b", "c"))
    part = brief.modes[0].model_copy(update={"tasks": ("a", "b")})
    whole = brief.modes[0].model_copy(update={"signal": "lookalike"})
    merged = replace(brief, modes=(whole,), guidance=Guidance(merged_parts=(part,)))
    proposal = BuiltinEngineer().plan(merged, harness)
    assert (proposal.modes, proposal.predictions[0].tasks) == (("m",), ("a", "b"))

    lone = brief_on(tmp_path / "lone", {"c": "stall", "d": "stall"})
    assert BuiltinEngineer().plan(lone, harness) is not None
    muted = tuple(part.model_copy(update={"signal": signal}) for signal in LIBRARY["loop_warning"].signals)
    assert BuiltinEngineer().plan(replace(lone, guidance=Guidance(muted=muted)), harness) is None


def test_with_no_idea_left_each_kind_of_failure_gets_its_own_advice(tmp_path, harness):
    LIBRARY["loop_warning"].apply(harness, RULES)
    signals = {"a": "repeat", "b": "repeat", "c": "gave_up", "d": "lookalike", "e": None}
    brief = brief_on(tmp_path, signals, ("a", "b"))
    assert BuiltinEngineer().plan(brief, harness) is None
    used, lone, unfit, unknown = explain_no_idea(brief, harness, is_builtin=True)
    assert used.startswith("On 2 tasks the agent repeats") and "down: loop_warning. A model" in used
    assert "second_look fits" in lone and "add search tasks" in lone
    assert "No remedy fits" in unfit and "[roles] analyst" in unknown

    assert "more capable model" in next(explain_no_idea(brief, harness, is_builtin=False))
    solved = replace(brief, view=view_of(evidence(tmp_path / "solved", {"run": (WORKS, 1)})))
    assert "Harder search tasks" in next(explain_no_idea(solved, harness, is_builtin=True))
