"""One behaviour is the same typed action, and gives the same signals, in every action language."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaft import Action, ActionKind, Element, ElementRef, Point, Run, RunStatus, Step, analyse, parse_actions
from gaft.actions import complete_target, same_actions
from gaft.languages import browser_use, browsergym, tool_calls
from harvest.judge.action_text import describe_actions


def tool(name, **given):
    return json.dumps({"name": name, "input": given})


REF, SEVEN = {"type": "ref", "ref": "7"}, ElementRef("7")
SPELLINGS = [
    (
        Action(ActionKind.click, Point(4, 8)),
        "pyautogui.click(4, 8)",
        "mouse_click(4.2, 8)",
        '{"click": {"coordinate_x": 4, "coordinate_y": 8}}',
        tool("computer", action="left_click", coordinate=[4, 8]),
        tool("left_click", target={"type": "coordinate", "x": 4, "y": 8}),
        tool("computer", type="click", button="left", x=4, y=8),
    ),
    (
        Action(ActionKind.click, element=SEVEN),
        "click(bid='7')",
        '{"click": {"index": 7}}',
        tool("left_click", target=REF),
    ),
    (
        Action(ActionKind.type, text="Zoë", element=SEVEN, replaces=True),
        "fill('7', 'Zoë')",
        '{"input": {"index": 7, "text": "Zo\\u00eb"}}',
        tool("form_input", target=REF, value="Zoë"),
    ),
    (
        Action(ActionKind.select, text="blue", element=SEVEN),
        "select_option('7', ['blue'])",
        '{"select_dropdown": {"index": 7, "text": "blue"}}',
    ),
    (
        Action(ActionKind.hotkey, keys=("ctrl", "pagedown")),
        "pyautogui.hotkey('ctrl', 'pagedown')",
        "keyboard_press('ControlOrMeta+PageDown')",
        '{"send_keys": {"keys": "Control+PageDown"}}',
        tool("key", text="ctrl+Page_Down"),
        tool("computer", type="keypress", keys=["CTRL", "PAGEDOWN"]),
    ),
    (
        Action(ActionKind.hotkey, keys=("ctrl", "+")),
        "keyboard_press('Control++')",
        tool("key", text="ctrl+plus"),
    ),
    (
        Action(ActionKind.scroll, Point(4, 8), amount=-3),
        "pyautogui.scroll(-3, 4, 8)",
        tool("scroll", coordinate=[4, 8], scroll_direction="down", scroll_amount=3),
    ),
    (Action(ActionKind.navigate, text="back"), "go_back()", '{"go_back": {}}', tool("navigate", url="back")),
    (Action(ActionKind.wait, seconds=2), "time.sleep(2)", "noop(2000)", '{"wait": {"seconds": 2}}'),
    (
        Action(ActionKind.done, text="12"),
        "send_msg_to_user('12')",
        '{"done": {"text": "12", "success": true}}',
    ),
    (
        Action(ActionKind.fail, text="No"),
        "report_infeasible('No')",
        '{"done": {"text": "No", "success": false}}',
    ),
    (Action(ActionKind.look, text="screenshot"), '{"screenshot": {}}', tool("computer", action="screenshot")),
]


@pytest.mark.parametrize(("action", "source"), [(row[0], source) for row in SPELLINGS for source in row[1:]])
def test_spellings(action, source):
    assert parse_actions(source) == (action,)


@pytest.mark.parametrize(
    "source",
    ["click(7)", "fill('7')", '{"evaluate": {"code": "1"}}', tool("click", text="Save"), "{}", '{"a": 1'],
)
def test_what_is_not_understood_is_code(source):
    assert parse_actions(source) == (Action(ActionKind.code, text=source),)


KEYS = st.sampled_from(
    ["index", "text", "target", "x", "y", "ref", "coordinate", "keys", "url", "path", "pages"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=6,
)


@pytest.mark.slow
@settings(derandomize=True, max_examples=300)
@given(st.sampled_from([*browser_use._PARSERS, *tool_calls._PARSERS, *browsergym.CALLS]), VALUES, VALUES)
def test_any_arguments_give_well_typed_actions(name, first, second):
    calls = [{name: first}, {"name": name, "input": first}]
    for source in (*map(json.dumps, calls), f"{name}({first!r})", f"{name}({first!r}, {second!r})"):
        for action in parse_actions(source):
            assert isinstance(action.text, str) and all(isinstance(key, str) for key in action.keys)
            assert isinstance(hash(action), int)


PAGE = (
    Element("link", "Blue lamp", 0, 0, 100, 20, True, True, id="1"),
    Element("textbox", "Search", 0, 20, 100, 20, True, True, id="2"),
    Element("textbox", "Price", 0, 40, 100, 20, True, True, id="3"),
    Element("button", "Save", 0, 900, 100, 20, True, False, id="4"),
)


def located(source):
    return tuple(complete_target(action, PAGE) for action in parse_actions(source))


def run_of(*sources):
    steps = tuple(
        Step(n, n, "", source, located(source), None, None, False, None, "http://shop.example/", "", PAGE)
        for n, source in enumerate(sources, 1)
    )
    instruction = 'Set the price of "Blue lamp" to 12.'
    return Run(Path(), "t", "d", instruction, RunStatus.scored, 0, steps, None, None, None)


def test_a_target_is_completed_from_the_screen():
    assert located("click('3')")[0].point == Point(50, 50)
    assert located("pyautogui.click(9, 45)")[0].element == ElementRef("3", "textbox", "Price")
    assert same_actions(located("click('3')"), located("mouse_click(51, 49)"))
    assert located("click('4')")[0].point is None, "It is out of view."
    assert not same_actions(located("click('4')"), located("click('5')"))


@pytest.mark.parametrize(
    ("sources", "signals"),
    [
        (["click('1')", "fill('3', '12')", "click('4')", "DONE"], []),
        (["click('4')", '{"screenshot": {}}', '{"click": {"index": 4}}'], ["repeat"]),
        (["fill('2', 'Blue lamp')", "keyboard_press('Enter')", "DONE"], ["typed_link", "stray_entry"]),
        (["fill('3', '12')", "DONE"], ["unsubmitted"]),
        (["fill('3', '1')", "fill('3', '12')"], []),
        (["fill('3', '1')", '{"input": {"index": 3, "text": "12", "clear": false}}'], ["retyped"]),
    ],
)
def test_signals(sources, signals):
    assert [signal.kind for signal in analyse(run_of(*sources)).signals] == signals


def test_a_judge_is_told_of_web_actions_without_words_that_the_agent_composed():
    run = run_of(
        "fill('3', '12 passed')",
        "select_option('2', 'Blue')",
        "goto('/pass')",
        "send_msg_to_user('Price 12. Pass!')",
    )
    assert [describe_actions(step, run.instruction) for step in run.steps] == [
        'fills in "12 ······" at (50, 50)',
        'selects "Blue" at (50, 30)',
        'goes to "/····"',
        'answers "Price 12. ····!"',
    ]
    assert describe_actions(replace(run.steps[-1], elements=()), "") == ""
