import pytest

from gaft import SignalKind
from gaft.detectors.words import quoted_values_and_names

HERE, THERE, ELSEWHERE = "pyautogui.click(40, 80)", "pyautogui.click(40, 120)", "pyautogui.click(90, 20)"
WRITE = "pyautogui.write('abc')"
FILL = f"{HERE}\n{WRITE}"


def steps_of(facts, kind):
    return [signal.step for signal in facts.signals if signal.kind is SignalKind(kind)]


def test_a_sound_run_has_no_signals(make_facts):
    facts = make_facts(
        ('type "abc" into the "Name" textbox', FILL),
        ('click the "Submit" button', THERE),
        instruction='Enter "abc" into the text field and press Submit.',
        screens="ABB",
        last={"done": True},
    )
    assert facts.signals == ()


def test_signals_ignore_the_score(make_facts):
    passed, failed = (make_facts(HERE, HERE, "DONE", screens="AAAA", score=score) for score in (1, 0))
    assert passed.signals == failed.signals != ()


def test_each_kind_has_its_own_description():
    assert len({kind.description for kind in SignalKind}) == len(SignalKind)


@pytest.mark.parametrize(
    ("kind", "steps", "screens", "expected"),
    [
        ("repeat", [HERE, HERE, "pyautogui.click(41, 81)"], None, [2, 3]),
        ("repeat", [HERE, THERE, HERE], "ABAB", [3]),
        ("repeat", [HERE, THERE, HERE], None, []),
        ("repeat", [HERE, THERE, HERE], "????", []),
        ("repeat", ["WAIT", "WAIT"], "AAA", []),
        ("repeat", ["pyautogui.scroll(-3)"] * 3, "ABCC", [3]),
        ("stall", [HERE] * 8, "AAAAABBBB", [1, 6]),
        ("stall", [HERE, THERE, "DONE"], "AAAA", []),
        ("stall", [HERE] * 4, "AA?AA", []),
        ("cycle", [ELSEWHERE, *[HERE, THERE] * 3], None, [4]),
        ("cycle", [HERE] * 4, "ABABA", [3]),
        ("cycle", [HERE] * 4, "AAAAA", []),
        ("no_effect", [HERE, "WAIT", "pyautogui.moveTo(5, 5)", THERE, WRITE], "AAAABB", [1, 5]),
        ("no_effect", [HERE], "A?", []),
        ("retyped", [FILL, THERE, FILL, FILL], None, [3, 4]),
        ("retyped", [HERE, WRITE, WRITE], None, [3]),
        ("retyped", [FILL, "pyautogui.write('def')"], None, []),
        ("retyped", [FILL, f"{THERE}\n{WRITE}"], None, []),
        ("retyped", [FILL, "pyautogui.press('tab')", WRITE], None, []),
        ("retyped", [FILL, f"{HERE}\npyautogui.hotkey('ctrl', 'a')\n{WRITE}"], None, []),
        ("retyped", [FILL, f"pyautogui.tripleClick(40, 80)\n{WRITE}"], None, []),
        ("off_screen", [f"pyautogui.click({xy})" for xy in ("159, 209", "160, 5", "5, -1")], None, [2, 3]),
        ("off_screen", ["pyautogui.moveRel(-5, 0)"], None, []),
        ("off_screen", ["pyautogui.click(999, 5)"], "??", []),
        ("done_after_no_effect", [HERE, "WAIT", "DONE"], "AAAA", [3]),
        ("done_after_no_effect", [HERE, "WAIT", "DONE"], "AABB", []),
        ("done_after_no_effect", [HERE, "DONE"], "ABB", []),
        ("lookalike", [("click the box", place) for place in (HERE, THERE, HERE, THERE)], None, [2]),
        ("lookalike", [("click the upper box", HERE), ("click the lower box", THERE)], None, []),
        ("lookalike", [HERE, THERE], None, []),
    ],
)
def test_signals_of_actions_and_screens(make_facts, kind, steps, screens, expected):
    facts = make_facts(*steps, screens=screens)
    assert steps_of(facts, kind) == expected
    assert facts.count(kind) == len(expected)


def test_steps_of_one_turn_are_not_lookalikes(make_facts):
    assert make_facts(("tick both", HERE), ("tick both", THERE), last={"step_num": 1}).signals == ()


def test_a_refused_action_is_not_also_without_effect(make_facts):
    (signal,) = make_facts(HERE, screens="AA", last={"info": {"error": "unknown key"}}).signals
    assert signal.kind is SignalKind.refused
    assert "unknown key" in signal.detail


@pytest.mark.parametrize(("feasible", "expected"), [(True, [1]), (None, [1]), (False, [])])
def test_giving_up_is_right_on_an_infeasible_task(make_facts, feasible, expected):
    assert steps_of(make_facts("FAIL", feasible=feasible), "gave_up") == expected


def test_a_crash_names_its_cause(make_facts):
    (signal,) = make_facts(crash="Traceback\n  line 3\nKeyError: 'x'\n").signals
    assert (signal.kind, signal.step, signal.detail) == ("crashed", 0, "The run crashed: KeyError: 'x'.")


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ('Enter "a b" and press Submit.', ["a b", "Submit"]),
        ("Select hIUXf, x9 and click the 3rd link. Then stop.", ["hIUXf", "x9"]),
        ("I can't open Ann's file 'notes.txt' from 12/01/2016", ["notes.txt", "Ann", "12/01/2016"]),
        ("Close the dialog", []),
    ],
)
def test_literals_of_an_instruction(instruction, expected):
    assert quoted_values_and_names(instruction) == expected


def test_each_value_left_out_is_unaddressed(make_facts):
    instruction = 'Enter "abc" and "ab", then press Submit.'
    (signal,) = make_facts(("press submit", FILL), instruction=instruction, last={"done": True}).signals
    assert signal.kind is SignalKind.unaddressed
    assert '"ab"' in signal.detail


@pytest.mark.parametrize(
    "steps",
    [
        [("fill it in", "pyautogui.press(['a', 'b', 'c'])"), "DONE"],
        [f"# choose abc\n{HERE}", "DONE"],
        [HERE, "DONE"],
        [("look around", HERE)],
    ],
    ids=["key by key", "in a comment", "silent agent", "cut short"],
)
def test_unaddressed_needs_evidence(make_facts, steps):
    assert make_facts(*steps, instruction='Enter "abc".').count("unaddressed") == 0


@pytest.mark.parametrize(
    ("instruction", "text", "count"),
    [
        ('Click on the "ok" button.', 'click the "Cancel" button', 1),
        ('Click on the "ok" button.', 'click the "OK" button', 0),
        ('Click on the link "in".', 'click the "in" link near the top', 0),
        ("Delete the old invoices", "Open the invoice list", 0),
        ("Delete the old invoices", "click the textbox", 0),
        ("ピボットテーブルを作成してください", "Open the Data menu", 0),
        (None, "Open the Data menu", 0),
    ],
)
def test_off_topic(make_facts, instruction, text, count):
    assert make_facts((text, HERE), instruction=instruction).count("off_topic") == count


@pytest.mark.parametrize(
    ("columns", "places"),
    [
        ([1, 1], "(1, 9)"),
        ([1, 20], "(1, 9) and (20, 9)"),
        ([1, 20, 40, 60, 80], "(1, 9), (20, 9), (40, 9) and 2 other places"),
    ],
)
def test_an_input_without_effect_names_each_of_its_places(make_facts, columns, places):
    (signal,) = make_facts("; ".join(f"pyautogui.click({x}, 9)" for x in columns), screens="AA").signals
    assert signal.detail == f"The input at {places} changed nothing on the screen."


def test_words_without_an_action_are_an_unparsed_plan(make_facts):
    facts = make_facts(("Close it.", ""), ("Close it.", "# click"), ("", ""), ("Close it.", "WAIT"))
    assert [signal.step for signal in facts.signals if signal.kind == "unparsed_plan"] == [1, 2]
