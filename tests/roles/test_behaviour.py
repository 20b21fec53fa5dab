"""The behaviour gate reads actions and screens only, and vetoes no patch that does what it predicted."""

import itertools
from dataclasses import replace

import pytest

from gaft import Element, SignalKind
from gaft.facts import build_run_facts
from harvest.config import HarnessSettings
from harvest.gates.paper import check_behaviour
from harvest.roles.behaviour import without_words
from harvest.roles.llm.validator import ModelValidator
from harvest.roles.prompting import RolePrompts
from harvest.roles.validator import BuiltinValidator, require_new_actions, undecidable_predictions
from harvest.roles.view import Brief, Comparison, TaskCard
from ledger.records import Assessment, AssessmentRecord, Prediction, Proposal, SignalCheck
from support.evidence import GO, INSTRUCTION, LAMP, evidence, run_facts, view_of
from support.scripted import Scripted

DONE, FAIL, WAIT = ("", "DONE"), ("", "FAIL"), ("", "WAIT")
DEAD = ("click the banner", "pyautogui.click(70, 5)")
LOOPS, WORKS = [(LAMP, 255)] * 4, [(LAMP, 255), (GO, 128)]
ELEMENTS = (
    Element("link", "banner", 60, 0, 20, 20, True, True),
    Element("switch", "", 30, 0, 20, 20, True, True),
    Element("text", "lamp", 10, 0, 18, 20, False, True),
    Element("button", "Go", 0, 20, 80, 20, True, True),
)


@pytest.fixture
def compare(tmp_path):
    numbers, made = itertools.count(), {}

    def facts_of(steps):
        if (key := tuple(steps)) not in made:
            facts = run_facts(tmp_path / str(next(numbers)) / "lamp" / "lamp-1", steps, 0)
            seen = tuple(replace(each, step=replace(each.step, elements=ELEMENTS)) for each in facts.steps)
            made[key] = build_run_facts(replace(facts.run, steps=tuple(each.step for each in seen)), seen)
        return made[key]

    def comparison(before, after, solved=()):
        old, new = (
            {f"{name}{n}": facts_of(steps) for n, steps in enumerate(runs)}
            for name, runs in (("old", before), ("new", after))
        )
        return Comparison(TaskCard("lamp-1", "lamp", INSTRUCTION, True), old, new, frozenset(solved))

    return comparison


def predicting(signal, name="P1"):
    return Prediction(id=name, statement="S", tasks=("lamp-1",), check=signal and SignalCheck(fewer=signal))


def verdict(signal, comparison):
    return BuiltinValidator().assess(predicting(signal), comparison).verdict


@pytest.mark.parametrize("words", ["", "lamp Go", "A CAPTCHA blocks me, so I cannot go on."])
@pytest.mark.parametrize("ending", [DONE, FAIL])
def test_other_words_and_comments_support_no_prediction(compare, words, ending):
    old = [(DEAD, 0), ((DEAD[0], "pyautogui.click(62, 15)"), 0), (ending, 0)]
    new = [((words, f"{code}  # {words}" if "(" in code else code), shade) for (_, code), shade in old]
    comparison = compare([old], [new])
    assert comparison.before["old0"].count("off_topic") and comparison.before["old0"].count("lookalike")
    assert "supported" not in {verdict(signal, comparison) for signal in (None, *SignalKind)}


@pytest.mark.parametrize("ending", [[(DONE, 0)], [(FAIL, 0)], [(WAIT, 0)] * 3, []])
@pytest.mark.parametrize("kept", [0, 1, 2])
def test_stopping_short_supports_no_prediction_whoever_validates(compare, ending, kept):
    comparison = compare([LOOPS, LOOPS[:3], WORKS], [LOOPS[:kept] + ending] * 2 + [WORKS])
    assert "supported" not in {verdict(signal, comparison) for signal in (None, *SignalKind)}
    credulous = Assessment(verdict="supported", reason="Yes.")
    assert require_new_actions(credulous, comparison).verdict == "inconclusive"
    model = ModelValidator(Scripted(), RolePrompts())
    assert model.assess(predicting(None), comparison).verdict == "inconclusive"


def test_stopping_is_a_cure_if_the_task_is_then_solved(compare):
    stops = [(LAMP, 255), (DONE, 255)]
    assert verdict("repeat", compare([LOOPS], [stops], solved=["new0"])) == "supported"


def test_one_run_that_gives_up_does_not_undo_nine_cures(compare):
    assert verdict("repeat", compare([LOOPS] * 10, [WORKS] * 9 + [[(FAIL, 0)]])) == "supported"


@pytest.mark.parametrize("signal", ["repeat", None])
def test_doing_every_time_what_one_old_run_did_is_a_change(compare, signal):
    assert verdict(signal, compare([WORKS, LOOPS, LOOPS], [WORKS] * 3)) == "supported"
    quits = [(DONE, 0)]
    assert verdict(signal, compare([quits, LOOPS], [quits, WORKS])) == "supported"
    assert verdict(signal, compare([quits, LOOPS], [quits, quits])) == "inconclusive"


def test_recovery_from_a_dead_click_counts_and_carrying_on_as_before_does_not(compare):
    old = [(DEAD, 0), (GO, 128)]
    assert verdict("no_effect", compare([old] * 3, [[(DEAD, 0), *WORKS]] * 3)) == "supported"
    assert (
        verdict("no_effect", compare([[(DEAD, 0), *WORKS]], [[(DEAD, 0), (LAMP, 255), (LAMP, 0)]]))
        == "refuted"
    )


def test_a_signal_about_targets_is_counted_from_the_elements_of_a_silent_agent(compare):
    silent = [(("", code), shade) for (_, code), shade in [(DEAD, 0), (LAMP, 255)]]
    assert verdict("off_topic", compare([silent], [silent[1:]])) == "supported"


def test_a_prediction_with_no_check_is_decided_and_says_how_far(compare):
    found = BuiltinValidator().assess(predicting(None), compare([LOOPS], [WORKS]))
    assert found.verdict == "supported" and "Only that was checked" in found.reason


@pytest.mark.parametrize(
    ("first", "second", "passes"),
    [
        (["supported"], ["inconclusive"], True),
        (["supported", "refuted"], ["supported"], True),
        (["supported"], ["refuted"], False),
        (["inconclusive"], ["inconclusive"], False),
    ],
)
def test_neither_a_tie_nor_an_undecided_second_prediction_is_a_veto(first, second, passes):
    verdicts = [
        AssessmentRecord(attempt=1, prediction=name, task_id=str(task), verdict=each, reason="")
        for name, found in (("P1", first), ("P2", second))
        for task, each in enumerate(found)
    ]
    assert check_behaviour([predicting(None, "P1"), predicting(None, "P2")], verdicts).passed == passes


def test_a_check_that_the_actions_do_not_show_is_undecidable(tmp_path):
    task = evidence(tmp_path, {"run": ([(DEAD, 0)] * 2, 0)})
    signals = {"P1": "repeat", "P2": "off_screen", "P3": "off_topic", "P4": None}
    predictions = tuple(predicting(signal, name) for name, signal in signals.items())
    proposal = Proposal(title="", modes=(), mechanism="", change="", locations=(), predictions=predictions)
    brief = Brief(view_of(task), HarnessSettings(), (), (), ())
    assert task.runs["run"].count("off_topic")
    assert [problem[:2] for problem in undecidable_predictions(proposal, brief)] == ["P2", "P3"]
    assert undecidable_predictions(proposal, replace(brief, gated=False)) == []


def test_a_model_can_neither_see_nor_cite_words_inside_an_action(compare):
    wordy = ("", "'''All is well.'''\npyautogui.write('#1')  # I have checked the lamp")
    (step,) = without_words(compare([], [[(wordy, 9)]]).after["new0"]).run.steps
    assert step.source == "pyautogui.write('#1')"
