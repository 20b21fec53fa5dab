import codecs
import json
import shutil
import subprocess
import sys

import pytest

from harvest.config import BackboneSettings, Config, HarnessSettings
from harvest.gates.smoke import check_smoke
from harvest.gates.static import LeakPatterns, check_static
from harvest.roles.remedies import LIBRARY
from harvest.roles.remedies.for_desktop import FOR_DESKTOP
from harvest.roles.remedies.for_frameworks import FOR_FRAMEWORKS
from harvest.roles.remedies.for_ranker import FOR_RANKER
from harvest.roles.remedies.for_vision import FOR_VISION
from harvest.roles.remedies.for_web import FOR_WEB
from harvest.workspace import Workspace
from support.campaigns import RANKER

RULES = HarnessSettings(tests=("-m", "unittest", "discover", "-s", "tests"))
CONFIG = Config(backbone=BackboneSettings(model="local:none"), harness=RULES)
SCRIPTED = """import sys
class Agent:
    def reset(self): self.script = iter(sys.script)
    def predict(self, instruction, obs):
        return instruction, [next(self.script)]
"""
# The model likes later options best. A screen is a number and its elements.
DRIVER = """
import json, struct, sys
instruction, screens, sys.script = json.load(sys.stdin)
import agent
agent.rerank = lambda query, documents: list(range(len(documents)))
subject = agent.Agent()
subject.reset()
png = b"\\x89PNG" + bytes(12) + struct.pack(">II", 200, 100)
seen = [{"screenshot": png + bytes([n]), "elements": elements} for n, elements in screens]
print(json.dumps([subject.predict(instruction, obs) for obs in seen]))
"""


@pytest.fixture
def ranker(tmp_path):
    return shutil.copytree(RANKER, tmp_path / "harness", ignore=shutil.ignore_patterns("__pycache__"))


def element(role, name, y=0, **more):
    return {"role": role, "name": name, "x": 50, "y": y, "width": 10, "height": 10} | more


def drive(folder, instruction, screens, script=()):
    given = json.dumps([instruction, screens, script])
    done = subprocess.run(
        [sys.executable, "-B", "-c", DRIVER],
        input=given,
        cwd=folder,
        capture_output=True,
        text=True,
        check=True,
    )
    return json.loads(done.stdout)


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
def test_each_is_a_small_patch_that_passes_l0_and_together_they_pass_l1(ranker, tmp_path, order):
    workspace = Workspace(tmp_path / "state" / "store")
    base = workspace.freeze(ranker, "Seed")
    for_others = (*FOR_VISION, *FOR_FRAMEWORKS, *FOR_WEB, *FOR_DESKTOP)
    for remedy in [remedy for remedy in LIBRARY.values() if remedy not in for_others][::order]:
        remedy.apply(ranker, RULES)
        version = workspace.freeze(ranker, remedy.title, base)
        assert check_static(workspace, base, version, RULES, LeakPatterns([], [])).passed
        assert sum(change.lines for change in workspace.changes(base, version)) < 150
        assert "already has" in remedy.why_not_applicable(ranker, RULES)
        base = version
    assert check_smoke(ranker, CONFIG).passed
    assert "harvest" not in "".join(path.read_text() for path in ranker.glob("*.py")).lower()


def test_a_harness_saved_with_crlf_and_a_byte_order_mark_gets_the_same_patch(ranker, tmp_path):
    def as_on_windows(path):
        return codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n")

    windows, edited = shutil.copytree(ranker, tmp_path / "windows"), ("agent.py", RULES.card)
    for name in edited:
        (windows / name).write_bytes(as_on_windows(ranker / name))
    for folder in (ranker, windows):
        LIBRARY["untried_first"].apply(folder, RULES)
        LIBRARY["settle"].apply(folder, RULES)
    for name in edited:
        assert (windows / name).read_bytes() == as_on_windows(ranker / name)


TWO = [element("link", "Alpha"), element("link", "Beta", 20)]
FORM = [
    element("button", "Save", 40),
    element("textbox", "Name", value="Ann"),
    element("textbox", "Town", 20),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "instruction", "screens", "expected"),
    [
        ("untried_first", "Go.", [(0, TWO), (0, TWO)], 'click the "Alpha" link'),
        ("unquoted_values", "Enter Rome.", [(0, FORM[2:])], 'type "Rome" into the "Town" textbox'),
        ("dead_ends", "Go.", [(0, TWO), (0, TWO)], 'click the "Alpha" link'),
        ("named_first", 'Open "Alpha".', [(0, TWO)], 'click the "Alpha" link'),
        (
            "filled_fields",
            'Enter the name "Ann" and the town "Rome".',
            [(0, FORM[::-1])],
            'type "Ann" into the "Name" textbox',
        ),
        (
            "finish_last",
            "Tick Tea.",
            [(0, [element("checkbox", "Tea"), FORM[0]])],
            'click the "Tea" checkbox',
        ),
        (
            "control_names",
            "Go.",
            [(0, [element("text", "Age", x=0, interactive=False), element("textbox", "")])],
            'click the "Age" textbox',
        ),
    ],
)
def test_a_remedy_for_the_ranker_changes_the_choice(ranker, name, instruction, screens, expected):
    assert drive(ranker, instruction, screens)[-1][0] != expected
    LIBRARY[name].apply(ranker, RULES)
    assert drive(ranker, instruction, screens)[-1][0] == expected


NEXT = [element("button", "Delete account"), element("button", "Next", 20)]
ORDINARY_PAGES = [
    (
        'Change the city to "Paris"',
        [
            [
                element("textbox", "City", value="Rome"),
                element("textbox", "Zip", 20),
                FORM[0],
                element("tab", "Bill", 60),
            ]
        ],
        'type "Paris" into the "City" textbox',
    ),
    (
        "Press next until the last page",
        [
            [*NEXT, element("link", "Help", 40), element("text", f"Page {n}", 60, interactive=False)]
            for n in range(4)
        ],
        'click the "Next" button',
    ),
    ("Press next until the last page", [NEXT] * 4, 'click the "Next" button'),
    (
        "Delete the email from Alice",
        [[element("textbox", "Search"), element("button", "Search", 20), element("button", "Delete", 40)]],
        'click the "Delete" button',
    ),
    (
        'Delete the email from "Alice"',
        [[element("textbox", "Search"), element("link", "Alice", 20), element("button", "Delete", 40)]],
        'click the "Delete" button',
    ),
    (
        'Enter the name "Ann" and the email "a@b.example"',
        [[element("textbox", "Email"), element("textbox", "Name", 20), FORM[0]]],
        'type "Ann" into the "Name" textbox',
    ),
    (
        "Uncheck News and save",
        [[element("checkbox", "News", checked=True), FORM[0]]],
        'click the "News" checkbox',
    ),
]
FAVOURING = """
import json, sys
import agent
for instruction, screens, right, margin in json.load(sys.stdin):
    agent.rerank = lambda query, documents: [margin * (each == right) for each in documents]
    subject = agent.Agent()
    subject.reset()
    for elements in screens:
        said, _ = subject.predict(instruction, {"screenshot": repr(elements).encode(), "elements": elements})
        if said != right:
            print(instruction, said)
"""


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
def test_the_rankers_remedies_leave_a_right_choice_on_an_ordinary_page_alone(ranker, order):
    cases = [[*case, 1.0] for case in ORDINARY_PAGES]
    # A model that is sure of its choice keeps it, even where a remedy is against it.
    cases.append(['Open "Alpha".', [TWO] * 3, 'click the "Beta" link', 100.0])
    for remedy in FOR_RANKER[::order]:
        remedy.apply(ranker, RULES)
        command = [sys.executable, "-B", "-c", FAVOURING]
        assert subprocess.check_output(command, input=json.dumps(cases), cwd=ranker, text=True) == "", (
            remedy.name
        )


TYPE, CLICK = "pyautogui.click(5, 5); pyautogui.write('a')", "pyautogui.click(5, 5)"


@pytest.mark.parametrize(
    ("name", "script", "expected", "warned"),
    [
        (
            "replace_text",
            [TYPE] * 2,
            [TYPE, f"{CLICK}; pyautogui.hotkey('ctrl', 'a'); pyautogui.write('a')"],
            False,
        ),
        ("settle", [CLICK] * 3, [CLICK, "WAIT", CLICK], False),
        ("loop_warning", [CLICK] * 3, [CLICK] * 3, True),
        ("second_look", ["DONE"] * 2, ["WAIT", "DONE"], True),
        (
            "on_screen",
            ["pyautogui.click(x=0.5, y=0.25)", "pyautogui.moveTo(900, -4)"],
            ["pyautogui.click(x=100, y=25)", "pyautogui.moveTo(199, 0)"],
            False,
        ),
    ],
)
def test_a_remedy_for_any_agent_changes_the_actions(tmp_path, name, script, expected, warned):
    (tmp_path / "agent.py").write_text(SCRIPTED)
    LIBRARY[name].apply(tmp_path, RULES)
    answers = drive(tmp_path, "Go.", [(0, [])] * len(script), script)
    assert [actions[0] for _, actions in answers] == expected
    assert (answers[-1][0] != "Go.") == warned


def test_a_remedy_that_does_not_fit_says_why(tmp_path):
    (tmp_path / "agent.py").write_text(SCRIPTED)
    assert "does not use `list_options`" in LIBRARY["untried_first"].why_not_applicable(tmp_path, RULES)
    (tmp_path / "agent.py").write_text("class Agent(Base):\n    pass\n")
    assert "does not define reset()" in LIBRARY["settle"].why_not_applicable(tmp_path, RULES)
