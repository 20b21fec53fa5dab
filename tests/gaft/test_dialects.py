"""Folders written as each runner's source says that it writes them."""

import json
import os
import random
import shutil
import struct

import cv2
import numpy as np
import pytest

from gaft import Point, analyse, analyse_all, find_runs, parse_actions
from gaft.readers.files import files_under
from gaft.suspicions import find_setup_faults

CLICK = "pyautogui.click(10, 20)"
TASK = "0d8b7de3-e8de-4d86-b9fd-dd2dce58a217"


def row(number, action=CLICK, **more):
    frame = f"step_{number}_1@1.png"
    return {"step_num": number, "action_timestamp": "1@1", "action": action, "screenshot_file": frame, **more}


def write(folder, rows, frames=(), result="0", size=(40, 60)):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "traj.jsonl").write_text("".join(json.dumps(one) + "\n" for one in rows))
    for shade, name in enumerate(frames):
        cv2.imwrite(str(folder / name), np.full((*size, 3), 40 * shade, np.uint8))
    if result is not None:
        (folder / "result.txt").write_text(result)
    return folder


WAA = {"step_num": 1, "action": CLICK, "screenshot": "screenshot-step_0_1@2.png", "plan_result": "p.txt"}
SYMPHONY = {"instruction": "Do", "action": CLICK, "response": {"plan": "Why"}}
DIALECTS = {
    "agent s3": ([row(1, plan="Why")], ["step_0.png", "step_1_1@1.png"]),
    "anthropic": (
        [row(1, {"input": {"coordinate": [7, 13]}, "command": CLICK, "raw_response": "Why"})],
        ["step_0_1@0.png", "step_1_1@1.jpg"],
    ),
    "openai": ([row(1, {"action": CLICK}, response="Why")], ["step_0.png", "step_1_1@1.png"]),
    "computer_13": (
        [row(1, {"action_type": "CLICK", "parameters": {"x": 10, "y": 20}}, response="Why")],
        ["step_0.png", "step_1_1@1.png"],
    ),
    "steve": ([row(0, "reset"), row(1, plan_result_full="Why")], ["step_reset_1@0.jpg", "step_1_1@1.jpg"]),
    "arena": ([{"step_num": 0, "action": None}, WAA], ["screenshot-step_reset_1@1.png", WAA["screenshot"]]),
    "symphony": (
        [{**SYMPHONY, "step_num": n, "screenshot_file": f"step_{n}.png"} for n in (1, 2)],
        ["step_1.png", "step_2.png"],
    ),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_first_step(tmp_path, dialect):
    rows, frames = DIALECTS[dialect]
    (write(tmp_path / "org" / "model" / "chrome" / TASK, rows, frames) / "p.txt").write_text("Why")
    (run,) = find_runs(tmp_path).runs
    step = run.steps[0]
    assert (step.number, step.point, step.text, run.domain) == (1, Point(10, 20), "Why", "chrome")
    assert [step.before.name, step.after.name] == frames


def test_appended_attempts_are_split_and_only_the_last_is_scored(tmp_path):
    done = row(1, {"action_type": "DONE"}, done=True)
    write(tmp_path, [row(1), row(3), {"Error": "boom"}, row(1), row(2), done, row(1), row(1)], result="1")
    seen = [(run.status, run.score, len(run.steps)) for run in find_runs(tmp_path).runs]
    assert seen == [("crashed", None, 2), ("unfinished", None, 2), ("unscored", None, 1), ("scored", 1, 2)]


def test_an_overwritten_frame_is_unknown_and_not_unchanged(tmp_path):
    write(tmp_path, [row(1), row(1)], ["step_0.png", "step_1_1@1.png"])
    assert [step.changed for step in analyse(find_runs(tmp_path).runs[0]).steps] == [None, None]


def test_tasks_join_through_an_attempt_folder_and_emptied_runs_are_listed(tmp_path):
    write(tmp_path / "runs" / "os" / TASK / "try-1", [row(1, "FAIL")])
    (tmp_path / "runs" / "vlc" / TASK.replace("0", "1")).mkdir(parents=True)
    (tmp_path / "tasks" / "os").mkdir(parents=True)
    task = {"instruction": "Fly", "evaluator": {"func": "infeasible"}}
    (tmp_path / "tasks" / "os" / f"{TASK}.json").write_text(json.dumps(task), encoding="utf-8-sig")
    first, emptied = find_runs(tmp_path / "runs", tmp_path / "runs" / "os", tasks=tmp_path / "tasks").runs
    assert (first.task_id, first.instruction, first.feasible) == (TASK, "Fly", False)
    assert (emptied.status, emptied.score) == ("unfinished", None)


def test_an_osreward_trace_has_before_frames_and_a_grid(tmp_path):
    write(tmp_path / "shots", [], ["0.png", "1.png"], size=(101, 201)).joinpath("traj.jsonl").unlink()
    (tmp_path / "shots" / "result.txt").unlink()
    steps = [
        {
            "screenshot_path": "shots/0.png",
            "thought": "Why",
            "action": "left_click",
            "coordinate": [500, 100],
        },
        {"screenshot_path": "shots/1.png", "action": "terminate(status='failure')"},
    ]
    trace = {"task_id": "t", "platform": "Web", "human_label": "FAIL", "trajectory": steps}
    (tmp_path / "trace.json").write_text(json.dumps(trace))
    facts = analyse(find_runs(tmp_path).runs[0])
    assert (facts.run.score, facts.ending, facts.steps[0].step.point) == (0, "fail", Point(100, 10))
    assert [step.changed for step in facts.steps] == [True, None]


@pytest.mark.parametrize("result", ["True", "1,0", "\ufeff1.0\r\n\r\n"])
def test_files_saved_another_way_give_the_same_run(tmp_path, result):
    folder = write(tmp_path / "résultats 結果", [row(1)], ["step_1_1@1.png"], result)
    log = folder / "traj.jsonl"
    log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n\r\n") + b'{"step_n')
    batch = find_runs(tmp_path)
    assert (batch.runs[0].score, len(batch.runs[0].steps)) == (1, 1)
    assert ["line 3 of traj.jsonl is cut off" in warning for warning in batch.warnings] == [True]


def test_an_image_or_line_past_its_limit_is_refused_by_name(tmp_path, monkeypatch):
    write(tmp_path, [row(1), row(2, response="x" * 2000)], ["step_0.png", "step_1_1@1.png"])
    frame = tmp_path / "step_1_1@1.png"
    frame.write_bytes(frame.read_bytes()[:16] + struct.pack(">II", 30000, 30000) + frame.read_bytes()[24:])
    monkeypatch.setattr("gaft.readers.files.MAX_LINE_BYTES", 1000)
    monkeypatch.delattr(cv2, "imdecode")
    batch = find_runs(tmp_path)
    assert "line 2 of traj.jsonl is over" in batch.warnings[0] and "30000x30000, over" in batch.warnings[1]
    assert analyse(batch.runs[0]).steps[0].changed is None


def test_no_value_in_a_log_raises(tmp_path):
    rng = random.Random(0)
    values = [None, 0, 1, True, "", "\ud83d", "a\0", CLICK, [], [1, {}], {}, {"action_type": "HOTKEY"}, 1e99]
    keys = [*row(1), "response", "info", "done", "Error", "screenshot", "plan_result", "instruction"]
    for number in range(40):
        rows = [{key: rng.choice(values) for key in rng.sample(keys, 7)} for _ in range(5)]
        write(tmp_path / str(number), rows)
    assert len({facts.run.path for facts in analyse_all(find_runs(tmp_path).runs)}) == 40


@pytest.mark.parametrize(
    "source",
    [
        "tag_1=(1, 2)\ntag_2=(10, 20)\npyautogui.click(tag_2)",
        "import pyautogui; pyautogui.FAILSAFE = False; x, y = 5, 20; pyautogui.click(x * 2, y)",
        "tag_1=(10, 15)\n# Below it\nplace = tag_1\npyautogui.click(x=place[0], y=place[1] + 5)",
    ],
)
def test_constants_are_followed(source):
    assert parse_actions(source) == parse_actions(CLICK)


def test_a_name_that_code_may_have_changed_is_not_followed():
    assert parse_actions("x = 1\nx += find()\npyautogui.click(x, 2)")[-1].kind == "code"


def test_the_cache_gives_the_same_facts_until_a_frame_changes(tmp_path, monkeypatch):
    folder = write(tmp_path / "run", [row(1)], ["step_0.png", "step_1_1@1.png"])

    def facts():
        return list(analyse_all(find_runs(folder).runs, cache=tmp_path / "cache"))

    first = facts()
    with monkeypatch.context() as patch:
        patch.delattr(cv2, "imdecode")
        assert facts() == first and first[0].steps[0].changed
    (folder / "step_1_1@1.png").write_bytes((folder / "step_0.png").read_bytes())
    assert facts()[0].steps[0].changed is False


def test_the_cache_serves_a_run_whose_frames_are_links_to_those_of_another(tmp_path, monkeypatch):
    folder = write(tmp_path / "run", [row(1)], ["step_0.png", "step_1_1@1.png"])
    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=os.link)
    (first,) = analyse_all(find_runs(folder).runs, cache=tmp_path / "cache")
    monkeypatch.delattr(cv2, "imdecode")
    (second,) = analyse_all(find_runs(copy).runs, cache=tmp_path / "cache")
    assert second.steps[0].change == first.steps[0].change and second.steps[0].step.after.parent == copy


def test_set_up_faults_are_told_from_an_agents(tmp_path):
    for n in range(5):
        write(tmp_path / "vlc" / str(n), [row(k + 1) for k in range(n + 1)])
        write(tmp_path / "os" / str(n), [row(1), row(2), {"Error": "quota"}], result=None)
        write(tmp_path / "gimp" / str(n), [row(k + 1) for k in range(7)], result=str(n % 2))
    found = find_setup_faults(find_runs(tmp_path, max_steps=7).runs)
    assert [(one.kind, one.domain) for one in found] == [("same_stop", "os"), ("domain_at_zero", "vlc")]


def test_wrong_scales_and_unparsed_plans(make_facts):
    assert make_facts("pyautogui.click(0.4, 0.2)", "pyautogui.click(0.9, 0.5)").count("wrong_scale") == 1
    assert make_facts(*(f"pyautogui.click({x}, 9)" for x in (200, 300, 400))).count("wrong_scale") == 1
    assert make_facts("pyautogui.click(200, 9)", CLICK).count("wrong_scale") == 0
    assert make_facts("import time; time.sleep(1.333)", "time.sleep(1)").count("unparsed_plan") == 1


def test_a_line_without_its_action_is_not_dropped_in_silence(tmp_path):
    write(tmp_path, [row(1), row(2, None)], ["step_1_1@1.png"])
    assert "no action, from step_num 2" in find_runs(tmp_path).warnings[0]


def test_runs_that_pass_at_the_same_step_are_no_set_up_fault(tmp_path):
    for n in range(3):
        write(tmp_path / "os" / str(n), [row(1), row(2), row(3)], result="1")
    assert find_setup_faults(find_runs(tmp_path).runs) == ()


def test_folders_nested_without_end_give_a_warning_and_the_other_runs(tmp_path):
    write(tmp_path / "run", [row(1)])
    tmp_path.joinpath(*"a" * 120).mkdir(parents=True)
    found = find_runs(tmp_path)
    assert len(found.runs) == 1 and f"{tmp_path}: folders over 100 levels deep are not read" in found.warnings


def test_no_search_of_a_folder_follows_endless_nesting(tmp_path):
    (deepest := tmp_path.joinpath(*"a" * 120)).mkdir(parents=True)
    (deepest / "far.json").touch()
    (near := tmp_path / "a" / "near.json").touch()
    assert list(files_under(tmp_path)) == [near]
