"""Task files and verifiers. Nothing here starts a desktop."""

import os
import random

import pytest
from click.testing import CliRunner

from harvest.cli import cli
from harvest.config import read_config
from harvest.envs import open_environment
from harvest.envs.desktop.environment import DesktopEnvironment
from harvest.envs.desktop.home import fixture_bytes, read_files
from harvest.envs.desktop.taskfile import SHIPPED, Fixture, TaskFile, list_tasks, read_task
from harvest.envs.desktop.verifier import complaints
from harvest.errors import InputError
from splits import read_split

PLAIN = 'format = 1\nrequest = "Do it."\n[[verifier]]\nfile = "a.txt"\n'


def write(folder, text, name="job"):
    (folder / "own").mkdir(parents=True, exist_ok=True)
    (folder / "own" / f"{name}.toml").write_text(text, encoding="utf-8")


def faults(check, after, before=(), gave_up=False, **more):
    task = TaskFile.model_validate({"format": 1, "request": "Do it.", "verifier": [check], **more})
    return list(complaints(task, dict(before), after, gave_up))


def test_the_shipped_tasks_load_and_carry_their_proofs():
    names = list_tasks(SHIPPED)
    files = [read_task(SHIPPED, *name) for name in names]
    assert len({task_id for _, task_id in names}) == len(names) >= 30
    assert all(file.reference and file.near_miss != file.reference for file in files)
    assert 3 <= sum(not file.feasible for file in files) < len(files) / 5


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# Nothing", "format: Field required"),
        ("format = 2", "Upgrade Harvest"),
        ("format = ", "not valid TOML"),
        ('format = 1\nrequest = "Do it."', "at least one"),
        (PLAIN + "txet = 'a'", "verifier.1.txet is not a known key. Did you mean verifier.1.text"),
        (PLAIN + "matches = '('", "not a regular expression"),
        (PLAIN + "absent = true\ntext = 'a'", "only a file that exists"),
        (PLAIN + '[fixtures]\n"../a" = ""', "relative path"),
        (PLAIN + '[fixtures]\n"/etc/a" = ""', "relative path"),
        (PLAIN + '[fixtures]\n"a" = ""\n"a/b" = ""', "also a folder"),
        (PLAIN + '[fixtures]\n"a" = { source = "lost.bin" }', "lost.bin"),
        (PLAIN + '[[setup]]\nwindow = "a"', "exactly one of open, bash"),
    ],
)
def test_a_bad_task_file_is_named_with_its_fault(tmp_path, text, words):
    write(tmp_path, text)
    with pytest.raises(InputError, match=words) as caught:
        read_task(tmp_path, "own", "job")
    assert "job.toml" in str(caught.value)


def test_a_damaged_task_file_loads_or_is_bad_input(tmp_path):
    rng, refused = random.Random(1), 0
    for domain, name in list_tasks(SHIPPED) * 4:
        lines = (SHIPPED / domain / f"{name}.toml").read_text().splitlines()
        one, other = rng.randrange(len(lines)), rng.choice(lines)
        lines[one] = lines[one].partition("=")[0] + "".join(other.partition("=")[1:])
        write(tmp_path, "\n".join(lines))
        try:
            assert read_task(tmp_path, "own", "job").request
        except InputError:
            refused += 1
    assert refused > 20


def test_a_task_changes_with_its_fixtures_and_not_with_its_proof(tmp_path):
    def content(data, proof=""):
        write(tmp_path, proof + PLAIN + '[fixtures]\n"b.bin" = { source = "b.bin" }')
        (tmp_path / "own/b.bin").write_bytes(data)
        task = DesktopEnvironment({"tasks": tmp_path}).load_task("own", "job")
        assert fixture_bytes(TaskFile.model_validate(task.spec).fixtures["b.bin"]) == data
        return task.content

    assert content(b"\xff1") == content(b"\xff1", 'reference = ["DONE"]\n') != content(b"")


def test_text_is_compared_by_line_without_trailing_space():
    check = {"file": "a.txt", "text": "one\ntwo\n"}
    assert not faults(check, {"a.txt": b"one \r\ntwo\n\n"})
    for wrong in (b"one\n\ntwo", b" one\ntwo", b"one\nTwo", b"\xff\xfe"):
        assert faults(check, {"a.txt": wrong})


def test_a_side_effect_fails_unless_the_task_allows_it():
    before, after = {"keep.txt": b"1", ".config/x": b"1"}, {"a.txt": b"", "keep.txt": b"2"}
    assert faults({"file": "a.txt"}, after, before) == [
        "keep.txt was changed or removed, which nobody asked for"
    ]
    assert not faults({"file": "a.txt"}, after, before, may_change=["keep.*"])


@pytest.mark.parametrize("feasible", [True, False])
@pytest.mark.parametrize("gave_up", [True, False])
def test_fail_is_right_only_when_the_task_is_infeasible(feasible, gave_up):
    assert bool(faults({"file": "a"}, {"a": b""}, gave_up=gave_up, feasible=feasible)) == (
        feasible == gave_up
    )


def test_workbooks_are_compared_by_value():
    pytest.importorskip("openpyxl")
    book = fixture_bytes(Fixture(sheets={"One": [["a", 1, ""], ["", 2.0]], "Two": [["=One!B1", "=3"]]}))

    def fails(content=book, **check):
        return faults({"file": "a.xlsx", **check}, {"a.xlsx": content})

    assert not fails(rows=[["a", 1], ["", 2]], sheets=["One", "Two"], bold=[])
    assert not fails(sheet="Two", formulas=["A1"])
    assert fails(sheet="Two", formulas=["B1"]) and fails(sheet="Three") and fails(bold=["A1"])
    assert fails(rows=[["a", "1"], ["", 2]]) and fails(rows=[["a", 1]])
    assert fails(book[:200], rows=[]) == ["a.xlsx is not an .xlsx workbook"]


def test_links_and_pipes_in_a_home_are_not_read(tmp_path):
    home = tmp_path / "home"
    (home / "folder").mkdir(parents=True)
    (home / "folder/plain").write_text("mine")
    (tmp_path / "outside").write_text("not mine")
    (home / "link").symlink_to(tmp_path / "outside")
    (home / "way").symlink_to(tmp_path)
    os.mkfifo(home / "pipe")
    assert read_files(home) == {"folder/": b"", "folder/plain": b"mine"}


def test_the_example_holds_every_task_and_takes_a_folder_of_ones_own(tmp_path):
    assert CliRunner().invoke(cli, ["init", str(tmp_path), "--example", "desktop"]).exit_code == 0
    split = read_split(tmp_path / "split")
    assert len(split.search) + len(split.validation) + split.seal.count == len(list_tasks(SHIPPED))
    assert open_environment(read_config(tmp_path).environment).load_task(*next(iter(split.search))).spec

    settings = tmp_path / "harvest.toml"
    settings.write_text(settings.read_text().replace("# tasks = ", "tasks = "))
    write(tmp_path / "tasks", PLAIN)
    assert open_environment(read_config(tmp_path).environment).load_task("own", "job").id == "job"


def test_each_row_of_parameters_makes_a_task_and_its_values_stay_text(tmp_path):
    text = """format = 1
        request = "Put {price} in {name}.xlsx, not {{price}}."
        parameters = [{ name = "a b", price = 5 }, { name = "c+", price = 7.5 }]
        fixtures."{name}.xlsx".sheets.S = [["{name}", "{price}"]]
        setup = [{ bash = "touch {name}" }]
        verifier = [{ file = "{name}.txt", matches = "{name}", text = "{price}" }]
        reference = ["pyautogui.write({name})"]"""
    write(tmp_path, text)
    assert list_tasks(tmp_path) == [("own", "job-1"), ("own", "job-2")]
    first, second = (read_task(tmp_path, *name) for name in list_tasks(tmp_path))
    assert first.request == "Put 5 in a b.xlsx, not {price}."
    assert first.fixtures["a b.xlsx"].sheets == {"S": [["a b", 5]]}
    assert (first.setup[0].bash, first.reference[0].action) == ("touch 'a b'", "pyautogui.write('a b')")
    assert (second.verifier[0].matches, second.verifier[0].text) == (r"c\+", "7.5")
    with pytest.raises(InputError, match="makes job-1, job-2, and not job-3"):
        read_task(tmp_path, "own", "job-3")


def test_a_stage_is_checked_alone_whatever_else_has_changed(tmp_path):
    write(tmp_path, PLAIN + '[[stage]]\nfile = "b.txt"\ntext = "half"\n')
    desktop, home = DesktopEnvironment({"tasks": tmp_path}), tmp_path / "own"
    desktop._task, desktop._home = read_task(tmp_path, "own", "job"), home
    desktop._files_before = {"gone.txt": b"removed since"}
    assert desktop.load_task("own", "job").stages == 1 and not desktop.stage_holds(1)
    (home / "b.txt").write_text("half")
    assert desktop.stage_holds(1)
