"""The real desktop. `harvest tasks check` proves all tasks; here it proves a few."""

import contextlib
import json
import socket
import tempfile

import pytest
from click.testing import CliRunner

from harvest.cli import cli
from harvest.envs import ScriptRunner
from harvest.envs.desktop.environment import DesktopEnvironment
from harvest.envs.desktop.taskfile import SHIPPED
from harvest.envs.osworld.environment import parse_elements
from harvest.errors import InfrastructureError
from support.desktop import needs_desktop

pytestmark = [needs_desktop, pytest.mark.slow]


@pytest.fixture(scope="module")
def desktop():
    with contextlib.closing(DesktopEnvironment({})) as environment:
        environment.start_task(environment.load_task("editor", "append-line"))
        yield environment


def check(*arguments):
    result = CliRunner().invoke(cli, ["tasks", "check", "--json", *map(str, arguments)])
    return result.exit_code, {row["task_id"]: row["problems"] for row in json.loads(result.stdout)["tasks"]}


def test_typing_reaches_the_file_and_the_tree(desktop):
    seen = desktop.step("pyautogui.write('<a> '); pyautogui.hotkey('ctrl', 's')").observation
    assert desktop.run_script("bash", "head -1 Documents/shopping.txt").output == "<a> bread\n"
    (field,) = [element for element in seen.elements if element.role == "textbox"]
    assert field.value.startswith("<a> bread") and field.focused
    assert field in parse_elements(seen.accessibility_tree)


def test_a_script_can_do_the_task(desktop):
    assert isinstance(desktop, ScriptRunner)
    script = r"open('Documents/shopping.txt', 'w').write('bread\nmilk\napples\nrice\ncoffee'); print('done')"
    assert desktop.evaluate() == 0
    assert (desktop.run_script("python", script).output, desktop.evaluate()) == ("done\n", 1)


def test_the_guest_has_no_verifier_and_no_way_to_the_host(desktop):
    assert desktop.run_script("bash", f"ls {SHIPPED}").returncode
    with socket.create_server(("127.0.0.1", 0)) as server:
        result = desktop.run_script(
            "python", f"import socket; socket.create_connection({server.getsockname()})"
        )
    assert "ConnectionRefusedError" in result.error


def test_an_action_that_raises_is_reported_and_the_desktop_goes_on(desktop):
    assert "no attribute 'teleport'" in desktop.step("pyautogui.teleport()").refusal
    assert desktop.run_script("bash", "kill -9 $PPID; echo alive").output == "alive\n"


def test_a_slow_script_is_stopped_and_a_lost_display_is_a_fault(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with contextlib.closing(DesktopEnvironment({"action_seconds": 1})) as desktop:
        desktop.start_task(desktop.load_task("editor", "save-new-note"))
        assert "Stopped after 1 seconds" in desktop.run_script("bash", "sleep 100").error
        desktop.run_script("bash", "kill -9 2")  # the guest starts its display first
        with pytest.raises(InfrastructureError):
            desktop.step("WAIT")
        assert not list(tmp_path.iterdir())


def test_only_the_front_window_is_showing():
    with contextlib.closing(DesktopEnvironment({})) as desktop:
        first = desktop.reset(desktop.load_task("multi", "folder-and-readme"))
        second = desktop.step("pyautogui.hotkey('alt', 'tab')").observation
    showing = [{element.name for element in seen.elements if element.showing} for seen in (first, second)]
    assert [("Bookmarks" in names, "Document" in names) for names in showing] == [
        (True, False),
        (False, True),
    ]


@pytest.mark.heavy
def test_a_task_of_each_application_is_proved():
    names = ["save-copy", "rename-file", "correct-cell", "track-changes"]
    assert check(*(f"--only={name}" for name in names)) == (0, {name: [] for name in names})


def test_check_finds_verifiers_that_prove_nothing(tmp_path):
    cases = {
        "good": ("assert open('a').read() == '1'", "printf 1 > a", "printf 2 > a"),
        "lenient": ("open('a')", "printf 1 > a", "printf 2 > a"),
        "inverted": ("import os; assert not os.path.exists('a')", "touch a", "touch a"),
        "idle": ("open('a')", "touch a", "true"),
    }
    (tmp_path / "own").mkdir()
    for name, (verifier, reference, miss) in cases.items():
        (tmp_path / f"own/{name}.toml").write_text(
            f'format = 1\nrequest = "Write 1."\nverifier = [{{ python = "{verifier}" }}]\n'
            f'reference = [{{ bash = "{reference}" }}]\nnear_miss = [{{ bash = "{miss}" }}]\n'
        )
    assert check(tmp_path) == (
        1,
        {
            "good": [],
            "lenient": ["the near miss passes"],
            "inverted": [
                "the untouched state passes",
                "the reference fails: the script says: AssertionError",
            ],
            "idle": ["the near miss changes no file, so it proves nothing"],
        },
    )
