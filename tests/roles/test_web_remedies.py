"""The web seed's remedies: what each changes, and that together they do no harm on ordinary pages."""

import contextlib
import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import harnesses
from harvest.config import HarnessSettings
from harvest.roles.engineer import BuiltinEngineer
from harvest.roles.remedies import LIBRARY, MINIWOB_CAVEAT, MINIWOB_ONLY, library_for
from harvest.roles.remedies.for_web import FOR_WEB
from harvest.roles.view import Brief, SearchView
from ledger.records import Mode, Plan

RULES = HarnessSettings()
ALL = [remedy.name for remedy in FOR_WEB]


def seed(tmp_path, name="web"):
    return shutil.copytree(Path(harnesses.__file__).parent / name, tmp_path / name)


@contextlib.contextmanager
def patched(tmp_path, names):
    folder = seed(tmp_path / "-".join(["with", *names]))
    for name in names:
        LIBRARY[name].apply(folder, RULES)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        try:
            yield importlib.import_module("agent")
        finally:
            for path in folder.glob("*.py"):
                sys.modules.pop(path.stem, None)


def play(tmp_path, names, instruction, pages, favourites, margin=1.0):
    """What the agent says on each page, with a ranker that slightly favours some descriptions, in order."""
    with patched(tmp_path, names) as module:
        module.rerank = lambda _, texts: [
            margin * max([0, *(len(favourites) - n for n, words in enumerate(favourites) if words in text)])
            for text in texts
        ]
        (agent := module.Agent()).reset()
        return [agent.predict(instruction, observation(page))[0] for page in pages]


def observation(page):
    rows = [(*row.split(":"), "")[:3] for row in page]
    elements = [
        {"role": role, "name": name, "value": value, "interactive": role != "text", "y": 20 * n}
        for n, (role, name, value) in enumerate(rows)
    ]
    return {
        "url": "http://shop.example/",
        "elements": elements,
        "element_ids": list(map(str, range(len(rows)))),
    }


@pytest.mark.parametrize(
    ("name", "instruction", "pages", "favourites", "before", "after"),
    [
        (
            "named_links",
            'Archive "Lamp".',
            [["textbox:Find", "link:Lamp"]],
            ["Find"],
            "type",
            'click the "Lamp"',
        ),
        (
            "matching_fields",
            'Set the city to "Rome".',
            [["textbox:Name", "textbox:City"]],
            ["Name"],
            "Name",
            "City",
        ),
        ("untried_here", "Go on.", [["link:Help", "link:More"]] * 2, ["Help"], "Help", "More"),
        (
            "informative_answers",
            'Who has "Lamp"?',
            [["textbox:Item:Lamp", "textbox:Owner:Bo"]],
            ["Item"],
            "Item",
            "Bo",
        ),
    ],
)
def test_each_remedy_changes_the_choice(tmp_path, name, instruction, pages, favourites, before, after):
    assert before in play(tmp_path, [], instruction, pages, favourites)[-1]
    assert after in play(tmp_path, [name], instruction, pages, favourites)[-1]


@pytest.mark.parametrize(
    ("instruction", "pages", "right"),
    [
        (
            "Press next until the last page",
            [[f"text:Page {number}", "button:Delete account", "button:Next"] for number in (1, 2, 3)],
            'click the "Next" button',
        ),
        (
            'Change the city to "Paris"',
            [["textbox:City:Rome", "button:Save"]],
            'type "Paris" into the "City" field',
        ),
        (
            "Delete the email from Alice",
            [["textbox:Search", "text:Alice", "button:Delete"]],
            'click the "Delete" button',
        ),
        (
            'Search for "red shoes"',
            [["tab:Offers", "textbox:q", "button:Search"]],
            'type "red shoes" into the "q" field',
        ),
        (
            'Enter the name "Ann" and the email "a@b.example"',
            [["textbox:Email", "textbox:Name", "button:Save"]],
            'type "Ann" into the "Name" field',
        ),
    ],
)
def test_all_together_leave_a_right_choice_alone(tmp_path, instruction, pages, right):
    assert play(tmp_path, ALL, instruction, pages, [right]) == [right] * len(pages)


@pytest.mark.parametrize("order", [1, -1])
def test_the_seeds_own_tests_pass_with_all_of_them(tmp_path, order):
    folder = seed(tmp_path)
    for name in ALL[::order]:
        LIBRARY[name].apply(folder, RULES)
    command = [sys.executable, "-m", "unittest", "discover", "-s", "tests"]
    tests = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert tests.returncode == 0, tests.stderr


def brief_on(signal, kind):
    words = dict.fromkeys(("category", "label", "mechanism", "membership_test", "behavioural_target"), "x")
    mode = Mode(id="m", campaign=1, round=1, signal=signal, findings=(), tasks=("a", "b"), **words)
    return Brief(SearchView("h", "", (), 0, 0, kind), RULES, (), (mode,), ())


def test_one_plan_holds_two_changes_unless_one_is_there_already(tmp_path):
    folder, brief, engineer = seed(tmp_path), brief_on("typed_link", "web"), BuiltinEngineer()
    proposal = engineer.plan(brief, folder)
    assert proposal.remedy == "named_links+matching_fields" and "names, and match values" in proposal.title
    engineer.patch(
        brief, Plan(**proposal.model_dump(), attempt=1, campaign=1, round=1, base="h"), folder, None
    )
    assert (folder / "named_links.py").exists() and (folder / "matching_fields.py").exists()

    LIBRARY["matching_fields"].apply(other := seed(tmp_path / "other"), RULES)
    assert engineer.plan(brief, other).remedy == "named_links"


@pytest.mark.slow
def test_remedies_fitted_to_miniwob_are_kept_to_it_and_say_so(tmp_path):
    folder, engineer = seed(tmp_path, "ranker"), BuiltinEngineer()
    assert MINIWOB_CAVEAT in engineer.plan(brief_on("repeat", "browser"), folder).risks
    for kind in ("web", "browsergym", "desktop", "osworld"):
        assert not set(MINIWOB_ONLY) & set(library_for(kind))
        assert engineer.plan(brief_on("repeat", kind), folder).remedy == "loop_warning"
