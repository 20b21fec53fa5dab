"""The signals of mechanical causes, and the ordinary behaviour that must not be taken for them."""

import json
from dataclasses import replace

import pytest

from support.forms import FILL, FORM, SEND, TICK, TICKED, TITLE, form_run, step

AT_SAVE, AT_DELETE = "pyautogui.click(50, 110)", "pyautogui.click(130, 110)"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("frames")


def found(facts, kind):
    return [(signal.step, signal.correction) for signal in facts.signals if signal.kind == kind]


@pytest.mark.parametrize(
    ("taken", "correction"),
    [
        (step("click('4')", 'click the "Save" button'), SEND),
        (step(AT_DELETE, "I will click on 'Save' now."), AT_SAVE),
        (step("mouse_click(75, 165)", 'click the "Save" button'), "mouse_click(50, 110)"),
        (step("fill('1', 'Blank')", 'type "Blank screen" into the "Title" field'), FILL),
        (step("fill('4', 'Blank screen')", 'I put "Blank screen" in "Title".'), FILL),
        (step("click('4')", f"Now I save.\n```python\n{SEND}\n```"), SEND),
        (step("click('4')", reply=f"Saving.\nAction: {SEND}"), SEND),
        (step("click('4')", reply=f"<think>Save.</think><action>{SEND}</action>"), SEND),
        (step("pyautogui.click(75, 165)", reply=AT_SAVE), AT_SAVE),
        (step("fill('1', 'blank screen')", reply=FILL), FILL),
        (step("DONE", reply=SEND), SEND),
        (step(FILL, reply=f"```\n{FILL}\n{SEND}\n```"), f"{FILL}\n{SEND}"),
        (step("scroll(0, -300)", reply="scroll(0, 300)"), "scroll(0, 300)"),
        (step("send_msg_to_user('Ro')", reply="send_msg_to_user('Robin')"), "send_msg_to_user('Robin')"),
        (step("click('4')", json.dumps({"plan": 'Click "Save".', "reflection": 'It hit "Delete".'})), SEND),
    ],
)
def test_an_action_that_is_not_the_one_described(folder, taken, correction):
    assert found(form_run(folder, taken), "not_as_said") == [(1, correction)]


@pytest.mark.parametrize(
    "taken",
    [
        step(SEND, 'click the "Save" button'),
        step(AT_SAVE, reply=SEND),
        step(AT_SAVE, reply="pyautogui.click(125, 367)"),  # on a grid of 1,000
        step(TICK, 'I tick Urgent, and later click "Save".'),
        step(SEND, 'click the "Submit" button'),  # no control has that name
        step(f"{FILL}\n{SEND}", reply=FILL),
        step("keyboard_type('Blank screen\\n')", 'type "Blank screen"'),
        step(FILL, 'Type "Blank screen" first, and not type "x".'),
        step("pyautogui.press('enter')", 'Press "Save".'),
        step(SEND, reply="Saving (at last)."),
    ],
)
def test_an_action_that_is_the_same_in_other_terms(folder, taken):
    assert found(form_run(folder, taken), "not_as_said") == []


def test_giving_up_on_a_repeated_call_is_no_fault_of_that_step(folder):
    assert found(form_run(folder, step(SEND, reply=SEND), step("FAIL", reply=SEND)), "not_as_said") == []
    other = form_run(folder, step(FILL, reply=FILL), step("FAIL", reply=SEND))
    assert found(other, "not_as_said") == [(2, SEND)]


def test_without_elements_one_name_at_three_dead_places_is_a_miss(folder):
    def misses(*places):
        steps = [f'# Click "OK"\npyautogui.click({x}, 200)' for x in places]
        return len(found(form_run(folder, *steps, screens="A" * 9, elements=()), "not_as_said"))

    assert (misses(50, 150, 250), misses(50, 150, 150), misses(50, 60, 70)) == (3, 0, 0)


def test_aiming_as_before_on_a_smaller_screen(folder):
    near, far = "pyautogui.click(x=100, y=80)", "pyautogui.click(380, 280)"
    stale = form_run(folder, SEND, near, far, screens="Aabb", elements=())
    assert found(stale, "resized") == [(2, "pyautogui.click(x=50, y=40)"), (3, "pyautogui.click(190, 140)")]
    assert found(form_run(folder, far, near, near, screens="Aabb", elements=()), "resized") == []
    assert found(form_run(folder, SEND, SEND, SEND, screens="Aaaa"), "resized") == []


def test_fractions_are_corrected_to_pixels(folder):
    facts = form_run(folder, "pyautogui.click(0.5, 0.25)", "pyautogui.click(0.1, 0.1)", elements=())
    assert found(facts, "wrong_scale") == [(1, "pyautogui.click(200, 75)")]


@pytest.mark.parametrize(
    ("source", "is_bad"),
    [
        *[
            (f"fill('1', {text!r})", True)
            for text in ("", "None", "{value}", '"Blank screen"', "a &amp; b", "x\\n")
        ],
        *[(source, True) for source in ("click('')", "click(3)", "fill('1')", "goto('')")],
        *[(f"pyautogui.{call}", True) for call in ("write('')", "press('ctrl+s')", "hotkey()", "scroll(0)")],
        *[
            (f"fill('1', {text!r})", False)
            for text in ("{PASSWORD}", "Blank screen", "None of these", "a & b")
        ],
        *[(source, False) for source in ("clear('1')", "focus('1')", "select_option('1', 'None')", "DONE")],
        *[
            (f"pyautogui.{call}", False)
            for call in ("click()", "press('+')", "hotkey('ctrl', 's')", "click(x)")
        ],
        ("keyboard_press('Control+s')", False),
    ],
)
def test_an_empty_or_malformed_argument(folder, source, is_bad):
    assert bool(found(form_run(folder, source), "bad_argument")) is is_bad


def test_emptying_a_filled_field_and_typing_what_was_asked_are_not_bad(folder):
    filled = (replace(TITLE, value="Old"), *FORM[1:])
    assert not found(form_run(folder, "fill('1', '')", elements=filled), "bad_argument")
    assert not found(form_run(folder, "fill('1', 'None')", instruction='Enter "none".'), "bad_argument")


@pytest.mark.parametrize(
    ("steps", "screens", "expected"),
    [
        ([FILL, "fill('1', 'Other')", SEND], None, [2]),
        ([FILL, "fill('1', 'Other')", FILL], None, []),
        (["fill('1', 'Other')", FILL], None, []),
        ([TICK, step(TICK, elements=TICKED), SEND], None, [2]),
        ([TICK, step(TICK, elements=TICKED), TICK], None, []),
        ([SEND, "pyautogui.hotkey('ctrl', 'z')", "DONE"], "ABAA", [2]),
        ([SEND, "pyautogui.press('esc')", "DONE"], "ABAA", []),
    ],
)
def test_work_that_is_undone_for_good(folder, steps, screens, expected):
    assert [number for number, _ in found(form_run(folder, *steps, screens=screens), "undone")] == expected
