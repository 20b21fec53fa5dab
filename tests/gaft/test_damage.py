"""What fuzzing found. `python benchmarks/fuzz` looks for more."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest

from gaft import Action, ActionKind, Point, find_runs, parse_actions, read_run

CLICK = {"step_num": 1, "action": "pyautogui.click(1, 2)"}


def logged(folder, *rows):
    (folder / "traj.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return read_run(folder)


@pytest.mark.slow
def test_long_chains_do_not_crash_the_interpreter():
    sources = [
        "f(" + "1 or " * 9000 + "1)",
        "import " + "a." * 20_000 + "a; f()",
        f"from {'a.' * 20_000}a import b; f()",
    ]
    program = "import gaft, sys; print(*(gaft.parse_actions(line)[0].kind for line in sys.stdin))"
    done = subprocess.run(
        [sys.executable, "-c", program], input="\n".join(sources), text=True, capture_output=True, check=False
    )
    assert (done.returncode, done.stdout) == (0, "code code code\n")


def test_a_program_may_exit_while_runs_are_being_analysed(tmp_path):
    for number in range(2):
        noise = np.random.default_rng(number).integers(0, 256, (400, 600, 3), np.uint8)
        cv2.imwrite(str(tmp_path / f"step_{number}.png"), noise)
    logged(tmp_path, CLICK | {"screenshot_file": "step_1.png"})
    program = "import gaft, sys; facts = gaft.analyse_all([gaft.read_run(sys.argv[1])] * 500); next(facts)"
    done = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.slow
@pytest.mark.parametrize("use", ["press(k, 1000)", "hotkey(*k, *k)", "write(k)"])
def test_a_short_source_cannot_become_millions_of_actions(use):
    actions = parse_actions(f"k = {['a'] * 900}\n" + f"pyautogui.{use}\n" * 150)
    assert len(actions) <= 150 and {action.kind for action in actions} == {ActionKind.code}


@pytest.mark.parametrize(
    "source",
    [
        "pyautogui.click(1, 2, duration=1, duration=1)",
        "pyautogui.click(1e300, 2)",
        "x = 1; from math import pi as x; pyautogui.click(x, 2)",
        "e = 1; from math import *; pyautogui.click(e, 2)",
        "*x, = [1]; pyautogui.click(x, 2)",
        "pyautogui = 1; pyautogui.click(1, 2)",
        "import time as pyautogui; pyautogui.click(1, 2)",
    ],
)
def test_what_python_would_do_otherwise_is_not_taken_for_a_click(source):
    assert ActionKind.code in {action.kind for action in parse_actions(source)}


def test_an_unrelated_import_keeps_the_constants():
    source = "x = 1; import os.path, pyautogui as pyautogui; pyautogui.click(x, 2)"
    assert parse_actions(source) == (Action(ActionKind.click, Point(1, 2)),)


@pytest.mark.parametrize(("typed", "read"), [("😀", "😀"), ("a\ud83d", "a?")], ids=["pair", "half"])
def test_text_escaped_as_json_can_be_stored(typed, read):
    assert parse_actions(f"pyautogui.write({json.dumps(typed)})")[0].text == read


@pytest.mark.parametrize("odd", [True, 10**30])
def test_an_impossible_step_number_or_limit_is_ignored(tmp_path, odd):
    (tmp_path / "args.json").write_text(json.dumps({"max_steps": odd}))
    logged(tmp_path, CLICK, CLICK | {"step_num": odd})
    (run,) = find_runs(tmp_path).runs
    assert ([step.turn for step in run.steps], run.max_steps) == ([1, 2], None)


def test_false_written_as_text_does_not_end_a_run(tmp_path):
    run = logged(tmp_path, CLICK | {"done": "False"}, CLICK | {"done": "True"})
    assert [step.done for step in run.steps] == [False, True]


def test_a_deep_line_costs_only_itself(tmp_path):
    run = logged(tmp_path, CLICK | {"response": json.loads("[" * 64 + "]" * 64)}, CLICK)
    assert len(run.steps) == 1 and "line 1 of traj.jsonl" in run.warnings[0]


@pytest.mark.parametrize("name", ["trace.json", "0.png", "result.txt", "traj.jsonl"])
def test_a_link_to_itself_costs_a_warning(tmp_path, name):
    trace = {"task_id": "t", "trajectory": [{"action": "tap", "screenshot_path": "0.png"}]}
    (tmp_path / "t.json").write_text(json.dumps(trace))
    (tmp_path / name).symlink_to(name)
    batch = find_runs(tmp_path)
    assert len(batch.runs) == 1
    assert any(("missing" if name == "0.png" else name) in warning for warning in batch.warnings)
