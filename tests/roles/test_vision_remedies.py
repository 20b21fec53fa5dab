"""The vision harness and its remedies, through the real `predict`, against a scripted loopback model."""

import ast
import base64
import io
import json
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harvest.campaign.search import search
from harvest.config import BackboneSettings, Config, HarnessSettings, RoleSettings
from harvest.gates.smoke import check_smoke
from harvest.gates.static import LeakPatterns, check_static
from harvest.roles import open_roles
from harvest.roles.remedies import LIBRARY
from harvest.roles.remedies.for_vision import FOR_VISION
from harvest.workspace import Workspace
from support.campaigns import RANKER, make_campaign, session
from support.services import Says, service  # noqa: F401
from support.world import png

VISION = RANKER.with_name("vision")
RULES = HarnessSettings(tests=("-m", "unittest", "discover", "-s", "tests"))
TASK = "Water the plants."
SCREEN = png([255] * 5)  # 80 by 100
DRIVER = """
import base64, json, sys
import agent
task, screens = json.load(sys.stdin)
subject = agent.Agent({"model": "openai:Qwen3-VL"})
subject.reset()
print(json.dumps([subject.predict(task, {"screenshot": base64.b64decode(s)})[1] for s in screens]))
"""


@pytest.fixture
def play(service, tmp_path):  # noqa: F811
    """Gives the actions of each step, and the messages of each request."""

    def play(remedies, replies, screens=None, edit=lambda folder: None):
        folder = copy(tmp_path / f"harness-{len(list(tmp_path.iterdir()))}")
        for name in remedies:
            LIBRARY[name].apply(folder, RULES)
        edit(folder)
        script, service.requests = iter(replies), []
        service.usual = lambda body: Says("A summary." if len(body["messages"]) == 1 else next(script))
        shown = [base64.b64encode(screen).decode() for screen in screens or [SCREEN] * len(replies)]
        command = [sys.executable, "-B", "-c", DRIVER]
        output = subprocess.check_output(command, input=json.dumps([TASK, shown]), cwd=folder, text=True)
        return json.loads(output), [request["messages"] for request in service.requests]

    return play


def copy(folder):
    return shutil.copytree(VISION, folder, ignore=shutil.ignore_patterns("__pycache__"))


def block(code):
    return f"```python\n{code}\n```"


def parts(messages, kind):
    contents = [message["content"] for message in messages if isinstance(message["content"], list)]
    return [part[kind] for content in contents for part in content if part["type"] == kind]


def pictures(messages):
    return [base64.b64decode(part["url"].partition(",")[2]) for part in parts(messages, "image_url")]


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
def test_each_passes_l0_and_with_the_general_remedies_they_pass_l1(tmp_path, order):
    folder, workspace = copy(tmp_path / "harness"), Workspace(tmp_path / "state" / "store")
    base = workspace.freeze(folder, "Seed")
    fitting = [remedy for remedy in LIBRARY.values() if remedy.why_not_applicable(folder, RULES) is None]
    assert set(FOR_VISION) < set(fitting)
    for remedy in fitting[::order]:
        remedy.apply(folder, RULES)
        if remedy in FOR_VISION:
            version = workspace.freeze(folder, remedy.title, base)
            assert check_static(workspace, base, version, RULES, LeakPatterns([], [])).passed
        base = workspace.freeze(folder, remedy.title, base)
    result = check_smoke(folder, Config(backbone=BackboneSettings(model="local:none"), harness=RULES))
    assert result.passed, result.reason
    assert "harvest" not in "".join(path.read_text() for path in folder.glob("*.py")).lower()


def test_none_is_offered_for_the_ranker():
    assert all(
        "does not use `build_messages`" in remedy.why_not_applicable(RANKER, RULES) for remedy in FOR_VISION
    )


def test_the_window_shows_two_marked_frames_and_a_clean_one(play):
    import PIL.Image

    replies = [block(f"pyautogui.click(500, {y})") for y in (200, 500, 800, 800)]
    screens = [png([shade] * 5) for shade in (10, 20, 30, 40)]
    assert pictures(play([], replies, screens)[1][-1]) == screens[-1:]
    _, asked = play(["frame_window"], replies, screens)
    assert [len(pictures(messages)) for messages in asked] == [1, 2, 3, 3]
    *earlier, present = pictures(asked[-1])
    assert present == screens[-1]
    for frame, shade, y in zip(earlier, (20, 30), (50, 80), strict=True):
        picture = PIL.Image.open(io.BytesIO(frame))
        assert (picture.getpixel((48, y)), picture.getpixel((40, y))) == ((255, 0, 0), (shade,) * 3)


def test_compaction_bounds_the_history_and_keeps_the_task(play):
    replies = [f"Reply {n}. {'Hm. ' * 500}{block('WAIT')}" for n in range(1, 21)]
    _, plain = play([], replies)
    _, asked = play(["compaction"], replies)
    steps, summaries = [m for m in asked if len(m) > 1], [m[0]["content"] for m in asked if len(m) == 1]
    assert max(len(json.dumps(messages)) for messages in steps) < len(json.dumps(plain[-1])) / 2
    assert all(messages[0] == plain[0][0] and TASK in parts(messages, "text")[0] for messages in steps)
    assert "A summary." in json.dumps(steps[-1]) and "so far: A summary." in summaries[-1]
    assert steps[-1][-8:] == plain[-1][-8:]
    # Every earlier reply is either still shown or was summed up, and never both.
    assert all((json.dumps(steps[-1]) + "".join(summaries)).count(f"Reply {n}.") == 1 for n in range(1, 20))


def test_notes_come_back_newest_first_and_within_a_bound(play):
    many = "".join(f"NOTE n{n}: {'x' * 400}\n" for n in range(12))
    replies = ["NOTE code: 41\nNOTE fern: dry\n", "- NOTE code: 42\n", many, ""]
    actions, asked = play(["working_notes"], [reply + block("WAIT") for reply in replies])
    assert "NOTE name: text" in asked[0][0]["content"] and actions == [["WAIT"]] * 4
    assert parts(asked[2], "text")[-1].splitlines()[1:] == ["code: 42", "fern: dry"]
    assert parts(asked[3], "text")[-1].endswith("(5 older notes do not fit.)")


def test_helpers_are_explained_and_expanded_and_the_library_grows(play):
    def grow(folder):
        with (folder / "helper_library.py").open("a") as library:
            library.write('\n\n@helper\ndef undo():\n    """Take it back."""\n')
            library.write("""    return ["pyautogui.hotkey('ctrl', 'z')"]\n""")

    calls = ['helpers.fill(500, 250, text="Bo")\nDONE', "helpers.undo()", "helpers.fill(1)", "not code"]
    actions, asked = play(["helper_library"], list(map(block, calls)), edit=grow)
    assert "helpers.fill(x, y, text): Replace" in asked[0][0]["content"]
    assert "helpers.undo(): Take it back." in asked[0][0]["content"]
    assert actions == [
        ["pyautogui.click(40, 25)\npyautogui.hotkey('ctrl', 'a')\npyautogui.write('Bo')", "DONE"],
        ["pyautogui.hotkey('ctrl', 'z')"],
        ["helpers.fill(1)"],
        [],
    ]


@pytest.mark.slow
def test_all_four_work_together_in_either_order(play):
    names = [remedy.name for remedy in FOR_VISION]
    first = "NOTE code: 42\n" + block("helpers.drag(0, 0, 500, 500)")
    replies = [first, *[f"{'Hm. ' * 900}{block('WAIT')}"] * 8]
    (actions, asked), (other_actions, other) = play(names, replies), play(names[::-1], replies)
    assert actions == other_actions and actions[0][0].endswith("dragTo(40, 50, duration=0.5)")
    assert [messages[1:] for messages in asked] == [messages[1:] for messages in other]
    assert sorted(asked[-1][0]["content"].split()) == sorted(other[-1][0]["content"].split())
    assert first not in [message["content"] for message in asked[-1]]
    assert "code: 42" in parts(asked[-1], "text")[-1] and len(pictures(asked[-1])) == 3


def test_no_reply_crashes_the_parser(monkeypatch):
    monkeypatch.syspath_prepend(VISION)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    from actions import find_code, read_actions
    from coordinates import Space

    for name in ("actions", "coordinates", "native"):
        del sys.modules[name]
    names = st.sampled_from(
        ["pyautogui.click", "pyautogui.scroll", "click", "drag", "scroll", "hotkey", "type"]
    )
    keys = st.sampled_from(["", "", "*", "**", "x=", "start_box=", "direction=", "key=", "content="])
    values = st.sampled_from(
        ["1", "-0.5", "1e999", "nan", "'(1,2)'", "''", "(3, 4)", "[]", "None", "a", "{[]}"]
    )
    arguments = st.lists(st.builds(str.__add__, keys, values), max_size=3).map(", ".join)

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(st.builds("{}({})".format, names, arguments) | st.text())
    def check(reply):
        for action in read_actions(find_code(reply), Space((80, 100), (1000, 1000))):
            assert ast.parse(action).body

    check()


@pytest.mark.slow
def test_a_campaign_promotes_the_window_for_a_model_that_needs_to_see_its_miss(service, tmp_path):  # noqa: F811
    """The scripted model clicks above the button, and corrects itself only once it sees an earlier frame."""

    def answer(body):
        corrected = len(pictures(body["messages"])) > 1
        return Says(block(f"pyautogui.click(40, {30 if corrected else 5})"))

    service.usual = answer
    folder = make_campaign(
        tmp_path,
        backbone={"model": "openai:m"},
        environment={"max_steps": 2},
        search={"rounds": 1, "attempts": 1, "repeats": 1},
    )
    shutil.rmtree(folder / "harness")
    copy(folder / "harness")
    with session(folder) as opened:
        history = search(opened, open_roles(RoleSettings()))
    assert [(a.plan.remedy, a.promoted) for a in history.attempts] == [("frame_window", True)]
