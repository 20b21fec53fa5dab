import re
import subprocess
import sys
from pathlib import Path

import pytest

import gaft
from gaft import Ending, analyse_task
from gaft.facts import Divergence

A, B, C, D = (f"pyautogui.click(40, {y})" for y in (20, 60, 100, 140))


@pytest.mark.parametrize(
    ("steps", "options", "expected"),
    [
        (["DONE"], {"crash": "boom"}, Ending.crashed),
        ([], {}, Ending.no_steps),
        (["DONE"], {"last": {"done": True}, "max_steps": 1}, Ending.done),
        (["FAIL"], {"last": {"done": True}}, Ending.fail),
        ([A], {"last": {"done": True}, "max_steps": 1}, Ending.environment),
        ([A, B], {"max_steps": 2}, Ending.step_limit),
        ([A], {"max_steps": 2}, Ending.other),
    ],
)
def test_endings(make_facts, steps, options, expected):
    assert make_facts(*steps, **options).ending is expected


def test_a_missing_frame_leaves_both_its_steps_unknown(make_facts):
    assert [step.changed for step in make_facts(A, B, C, D, screens="AB?CC").steps] == [
        True,
        None,
        None,
        False,
    ]


def test_counting_an_unknown_kind_is_an_error(make_facts):
    with pytest.raises(ValueError, match="repeats"):
        make_facts(A).count("repeats")


def test_a_failing_run_is_held_against_the_pass_it_follows_longest(make_facts):
    runs = [make_facts(D, score=1), make_facts(A, B, D), make_facts(A, B, C, score=1)]
    assert analyse_task(runs).divergences == (Divergence(run=1, reference=2, step=3),)


@pytest.mark.parametrize(
    ("steps", "score", "expected"),
    [([A], 0, [1]), ([A, B, C], 0, [2]), ([C], 0.5, [1]), ([A, B], 0, []), ([], 0, []), ([C], None, [])],
    ids=["stops early", "goes on", "partial score", "same actions", "no steps", "unscored"],
)
def test_a_divergence_names_a_step_of_both_runs(make_facts, steps, score, expected):
    task = analyse_task([make_facts(*steps, score=score), make_facts(A, B, score=1)])
    assert [divergence.step for divergence in task.divergences] == expected


def test_without_a_pass_nothing_diverges(make_facts):
    assert analyse_task([make_facts(A), make_facts(B)]).divergences == ()


def test_a_task_needs_runs():
    with pytest.raises(ValueError, match="one task"):
        analyse_task([])


def test_importing_gaft_loads_no_heavy_library():
    code = "import sys, gaft; print(sorted({'cv2', 'numpy', 'libcst'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_the_promised_names_are_those_in_the_docs():
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    page = page.partition("\n## GAFT\n")[2].partition("\n## ")[0]
    listed = re.findall(r"^\| `(\w+)\(|`([A-Z][a-z]\w+)`", page, re.MULTILINE)
    assert set(map("".join, listed)) - {"None"} == set(gaft.__all__)
