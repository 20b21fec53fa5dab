"""The remedies for mechanical causes, around an agent that plays a script."""

import runpy
import struct

import pytest
from hypothesis import given, settings, strategies

from gaft import SignalKind
from harvest.roles.remedies import LIBRARY, library_for
from harvest.roles.remedies.for_any_agent import FOR_ANY_AGENT
from harvest.roles.remedies.remedy import OnReset

CLICK = "pyautogui.click(15, 15)"
OTHER = "pyautogui.click(15, 55)"


def screen(*elements, size=(200, 100), picture=0, **more):
    png = b"\x89PNG" + bytes(12) + struct.pack(">II", *size) + bytes([picture])
    ids = [f"e{number}" for number in range(len(elements))]
    return {"screenshot": png, "elements": list(elements), "element_ids": ids, **more}


def element(role, name, y=10, **more):
    return {"role": role, "name": name, "x": 10, "y": y, "width": 10, "height": 10} | more


def play(name, screens, script, words="", instruction='Enter "Rome", and tick Tea.'):
    """Return the actions that are sent, and what was added to the instruction each time it was read."""
    remedy, script, added = LIBRARY[name], iter(script), []
    module = runpy.run_path(str(remedy.module))

    class Agent:
        @module[remedy.edits[-1].decorator]
        def predict(self, asked, obs):
            added.append(asked.removeprefix(instruction))
            return words, [next(script)]

    agent = Agent()
    for edit in remedy.edits:
        if isinstance(edit, OnReset):
            exec(edit.statement, module | {"self": agent})
    return [agent.predict(instruction, obs)[1][0] for obs in screens], added


@pytest.mark.parametrize("kind", ["browser", "web", "desktop", "osworld"])
def test_each_cause_has_a_remedy_that_fits_any_agent(kind):
    offered = [remedy for remedy in library_for(kind).values() if remedy in FOR_ANY_AGENT]
    causes = map(SignalKind, ("resized", "not_as_said", "bad_argument", "refused", "undone"))
    assert set(causes) <= {signal for remedy in offered for signal in remedy.signals}


def test_coordinates_follow_the_screen_while_it_has_another_size():
    drag = (
        "pyautogui.moveTo(x=100, y=50); pyautogui.dragTo(180, 90, duration=1); pyautogui.scroll(5, x=8, y=4)"
    )
    sent, _ = play("screen_size", [screen(), screen(size=(100, 200)), screen()], [drag] * 3)
    scaled = (
        "pyautogui.moveTo(x=50, y=100); pyautogui.dragTo(90, 180, duration=1); pyautogui.scroll(5, x=4, y=8)"
    )
    assert sent == [drag, scaled, drag]


@pytest.mark.parametrize(
    ("words", "action", "expected"),
    [
        ('I click the "Save" button.', CLICK, OTHER),
        ('I click the "Save" button.', "pyautogui.click(12, 58)", "pyautogui.click(12, 58)"),
        ("Click on 'save'.", "click('e0')", "click('e1')"),
        ('Click "Open", and then click "Save".', CLICK, CLICK),
        ('Click "Print".', CLICK, CLICK),
        ('Type "Rome".', "pyautogui.write('Ro\\n')", "pyautogui.write('Rome\\n')"),
        ('Type "Rome" into the "Town" field.', "fill('e0', 'Paris')", "fill('e0', 'Rome')"),
        ('Type "Rome".', 'pyautogui.write("Rome, Italy")', 'pyautogui.write("Rome, Italy")'),
    ],
)
def test_an_action_is_made_to_agree_with_words_that_are_clear(words, action, expected):
    obs = screen(element("button", "Open"), element("button", "Save", 50))
    assert play("as_said", [obs], [action], words)[0] == [expected]


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ("pyautogui.press('Ctrl+S')", "pyautogui.hotkey('ctrl', 's')"),
        (r"pyautogui.write('Rome\\n')", r"pyautogui.write('Rome\n')"),
        (r"fill('e0', 'R&amp;D caf\\u00e9')", "fill('e0', 'R&D café')"),
        ('fill("e0", "")  # clears it', 'fill("e0", "")  # clears it'),
        ("DONE", "DONE"),
    ],
)
def test_an_argument_with_one_meaning_is_repaired_without_asking(action, expected):
    assert play("checked_arguments", [screen()], [action]) == ([expected], [""])


@pytest.mark.parametrize(
    ("action", "problem"),
    [
        ("pyautogui.write('')", "given ''"),
        ("pyautogui.write(None)", "given None"),
        ("fill('e0', '{town}')", "given '{town}'"),
        ("pyautogui.write('it's')", "not valid Python"),
    ],
)
def test_the_model_is_asked_once_more_about_a_bad_argument(action, problem):
    sent, added = play("checked_arguments", [screen()], [action, CLICK])
    assert sent == [CLICK] and problem in added[1]
    assert play("checked_arguments", [screen()], [action, action])[0] == [action]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(strategies.text("a&mp;\\nu0e9'\"None{}", min_size=1, max_size=12))
def test_text_that_the_instruction_gives_is_never_changed(text):
    action = f"pyautogui.write({text!r})"
    assert play("checked_arguments", [screen()], [action], instruction=f"Type {text}") == ([action], [""])


def test_a_refusal_is_reported_and_its_action_is_not_sent_again_unasked():
    screens = [screen(), screen(error="It is disabled."), screen(error=None)]
    sent, added = play("refusal_notice", screens, [CLICK, CLICK, OTHER, OTHER])
    assert sent == [CLICK, OTHER, OTHER]
    assert ["It is disabled." in each for each in added] == [False, True, True, False]


TEA, TOWN = element("checkbox", "Tea"), element("textbox", "Town")


@pytest.mark.parametrize(
    ("before", "after", "first", "second", "effect"),
    [
        ([TEA], [TEA | {"checked": True}], CLICK, CLICK, 'set "Tea" back'),
        ([TOWN], [TOWN | {"value": "Rome"}], "fill('e0', 'Rome')", "fill('e0', 'Oslo')", 'change "Rome"'),
        ([], [], CLICK, "pyautogui.hotkey('ctrl', 'z')", "undo"),
        ([], [], CLICK, CLICK, "switch it back"),
        ([TEA], [TEA], CLICK, CLICK, None),  # the first click missed
        ([TOWN], [TOWN | {"value": "Oslo"}], "fill('e0', 'Oslo')", "fill('e0', 'Rome')", None),
        ([element("button", "Next")], [element("button", "Next")], CLICK, CLICK, None),
    ],
)
def test_the_model_is_asked_once_more_before_it_undoes_work(before, after, first, second, effect):
    sent, added = play("kept_work", [screen(*before), screen(*after, picture=1)], [first, second, "DONE"])
    assert sent == [first, "DONE" if effect else second]
    assert effect in added[-1] if effect else added == ["", ""]
