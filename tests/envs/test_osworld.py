"""What the OSWorld adapter adds to the contract."""

import contextlib
import json
import os
import sys
import time
from pathlib import Path

import pytest

from harvest.envs.osworld.environment import OSWorldEnvironment, parse_elements
from harvest.errors import InfrastructureError, InputError
from harvest.records import Task
from support.desktop import needs_desktop
from support.osworld import needs_osworld, stand_in

# A DesktopEnv that fails in the quiet ways of the real one, without its minutes of retries.
QUIET = """
import pathlib, time
class Setup:
    def setup(self, steps): return steps != "unreachable"
class DesktopEnv:
    def __init__(self, **settings):
        self.setup_controller, self.controller, self.alive = Setup(), self, True
    def reset(self, task_config):
        self.setup_controller.setup(task_config["config"])
        self.dies = task_config["config"] == "dies"
    def get_screenshot(self): return b"picture" if self.alive else None
    def _get_obs(self): return {"screenshot": self.get_screenshot()}
    def evaluate(self):
        self.alive = not self.dies
        return False
    def close(self):
        print("releasing")
        pathlib.Path("released").touch()
"""


def quiet(folder, **settings):
    (folder / "desktop_env").mkdir(exist_ok=True)
    (folder / "desktop_env/desktop_env.py").write_text(QUIET)
    (folder / "desktop_env/__init__.py").touch()
    waits = {"after_reset_seconds": 0, "before_evaluation_seconds": 0}
    options = {"python": sys.executable, "checkout": folder, "desktop_env": settings, **waits}
    return contextlib.closing(OSWorldEnvironment(options))


def task(config):
    return Task("a", "os", "", spec={"instruction": "Do it.", "config": config})


@pytest.mark.parametrize("config", ["unreachable", "dies"])
def test_a_lost_machine_is_a_fault_not_a_zero_and_is_released(tmp_path, config):
    with quiet(tmp_path) as environment:
        environment.reset(task("working"))
        assert environment.evaluate() == 0
        with pytest.raises(InfrastructureError, match="virtual machine"):  # noqa: PT012
            environment.reset(task(config))
            environment.evaluate()
        assert (tmp_path / "released").exists()


def test_the_machine_is_released_when_the_worker_vanishes_in_mid_call(tmp_path):
    with quiet(tmp_path) as environment:
        environment.reset(task("working"))
        environment._child.send('{"call": "evaluate", "arguments": {"seconds": 600}}')
        environment._child.close_input()
        deadline = time.monotonic() + 60
        while not (tmp_path / "released").exists():
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_two_workers_cannot_share_one_machine(tmp_path):
    (machine := tmp_path / "Ubuntu.vmx").touch()
    with quiet(tmp_path, path_to_vm=str(machine)) as one, quiet(tmp_path, path_to_vm=str(machine)) as other:
        one.reset(task("working"))
        with pytest.raises(InfrastructureError, match="workers = 1"):
            other.reset(task("working"))
        assert not (tmp_path / "released").exists()


def test_an_edited_evaluator_changes_the_fingerprint(tmp_path):
    with quiet(tmp_path) as environment:
        before = environment.fingerprint()
        (tmp_path / "desktop_env/metrics.py").write_text("LENIENT = True")
        assert environment.fingerprint() != before


def test_a_wrong_set_up_names_the_setting(tmp_path):
    with pytest.raises(InputError, match="python: Field required"):
        OSWorldEnvironment({"checkout": tmp_path})
    with pytest.raises(InputError, match="Cannot run"):
        OSWorldEnvironment({"python": tmp_path / "none", "checkout": tmp_path}).fingerprint()
    with pytest.raises(InputError, match="no desktop_env"):
        OSWorldEnvironment({"python": sys.executable, "checkout": tmp_path}).fingerprint()


def test_all_real_tasks_load():
    checkout = Path(os.environ.get("HARVEST_TEST_DATA", "none"), "osworld-tasks")
    if not checkout.is_dir():
        pytest.skip("needs OSWorld's task files in HARVEST_TEST_DATA")
    environment = OSWorldEnvironment({"python": "python", "checkout": checkout})
    suite = json.loads((checkout / "evaluation_examples/test_all.json").read_text())
    tasks = [environment.load_task(domain, name) for domain, names in suite.items() for name in names]
    assert (len(tasks), sum(not task.feasible for task in tasks)) == (369, 29)


@pytest.mark.parametrize("tree", [None, "", "<a", '<push-button showing="true" size="(x, 1)"/>'])
def test_a_broken_tree_has_no_elements(tree):
    assert parse_elements(tree) == ()


@pytest.mark.slow
@needs_desktop
@needs_osworld
def test_scripts_failures_and_reverts_through_the_real_controller(tmp_path):
    with (
        stand_in(tmp_path) as (machine, options),
        contextlib.closing(OSWorldEnvironment(options)) as environment,
    ):
        impossible = environment.load_task("os", "impossible")
        environment.reset(impossible)
        assert environment.run_script("bash", "touch left; exit 3").returncode == 3
        assert environment.run_script("python", "import os; print(os.path.exists('left'))").output == "True\n"
        assert environment.run_script("python", "1 / 0").returncode == 1
        environment.reset(impossible)
        assert environment.run_script("bash", "ls left").returncode
        assert "no attribute 'teleport'" in environment.step("pyautogui.teleport()").refusal
        assert (environment.step("FAIL").done, environment.evaluate()) == (True, 1)
        machine.broken.add("/execute")
        with pytest.raises(InfrastructureError, match="does not answer"):
            environment.step("pyautogui.click(1, 1)")
        assert machine.events == ["start", "revert", "start", "stop"]
