import json

import pytest

from gaft import RunStatus, read_run
from harvest import InputError

CLICK = {"step_num": 1, "action": "pyautogui.click(1, 2)", "screenshot_file": "step_1.png"}


def write(folder, *rows, result=None):
    (folder / "traj.jsonl").write_text("\n".join(map(json.dumps, rows)))
    if result is not None:
        (folder / "result.txt").write_text(result)


def test_steps_chain_their_frames_and_share_a_turn(tmp_path):
    for number in range(3):
        (tmp_path / f"step_{number}.png").touch()
    write(tmp_path, CLICK, {**CLICK, "screenshot_file": "step_2.png", "info": {"error": "no"}})
    first, second = read_run(tmp_path).steps
    assert (first.before.name, first.after, second.after.name) == ("step_0.png", second.before, "step_2.png")
    assert (second.number, second.turn, first.error, second.error) == (2, 1, None, "no")


@pytest.mark.parametrize(
    ("rows", "result", "status", "score"),
    [
        ([CLICK], "0.5\n", RunStatus.scored, 0.5),
        ([CLICK], "False", RunStatus.scored, 0),
        ([CLICK], "nan", RunStatus.unscored, None),
        ([{**CLICK, "done": True}], None, RunStatus.unscored, None),
        ([CLICK], None, RunStatus.unfinished, None),
        ([CLICK, {"Error": "boom"}], "0", RunStatus.crashed, 0),
    ],
)
def test_status_is_kept_apart_from_score(tmp_path, rows, result, status, score):
    write(tmp_path, *rows, result=result)
    run = read_run(tmp_path)
    assert (run.status, run.score) == (status, score)


def test_a_damaged_line_is_named_and_the_rest_is_read(tmp_path):
    (tmp_path / "traj.jsonl").write_bytes(f'\ufeff{json.dumps(CLICK)}\r\n\r\n{{"step_'.encode())
    run = read_run(tmp_path)
    assert len(run.steps) == 1
    assert "line 3" in run.error


def test_an_image_name_cannot_leave_the_folder(tmp_path):
    (tmp_path / "outside.png").touch()
    (tmp_path / "run").mkdir()
    write(tmp_path / "run", {**CLICK, "screenshot_file": "../outside.png"})
    assert read_run(tmp_path / "run").steps[0].after is None


def test_a_missing_folder_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="not a result folder") as raised:
        read_run(tmp_path / "absent")
    assert isinstance(raised.value, InputError)


def read_saved_as(folder, encoding):
    row = json.dumps(CLICK | {"response": "Café", "screenshot_file": None}, ensure_ascii=False)
    for name, text in (
        ("traj.jsonl", f"{row}\n{row}\n"),
        ("instruction.txt", "Thé\n"),
        ("result.txt", "1\n"),
    ):
        (folder / name).write_text(text, encoding=encoding, newline="\r\n")
    return read_run(folder)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_makes_no_difference(tmp_path, encoding):
    run = read_saved_as(tmp_path, encoding)
    assert run == read_saved_as(tmp_path, "utf-8")
    assert (run.instruction, run.score, run.steps[1].text, run.warnings) == ("Thé", 1, "Café", ())


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16-le", "utf-32"])
def test_another_encoding_is_named_in_a_warning(tmp_path, encoding):
    warnings = read_saved_as(tmp_path, encoding).warnings
    for name in ("traj.jsonl", "instruction.txt"):
        assert f"{name} is not UTF-8 text; save it as UTF-8" in warnings


def test_logs_that_were_joined_with_their_byte_order_marks_are_read(tmp_path):
    (tmp_path / "traj.jsonl").write_bytes(f"{json.dumps(CLICK)}\n".encode("utf-8-sig") * 2)
    assert len(read_run(tmp_path).steps) == 2
