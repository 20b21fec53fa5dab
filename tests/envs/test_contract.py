"""What every environment must do."""

import contextlib
from dataclasses import dataclass

import pytest

from harvest.config import EnvironmentSettings
from harvest.envs import open_environment
from harvest.envs.web.app import free_port
from harvest.errors import InputError
from support.desktop import needs_desktop
from support.osworld import needs_osworld, stand_in
from support.web import OPTIONS, PASSWORD, write_shop
from support.web import task as task_file


@dataclass
class SampleTask:
    kind: str
    domain: str
    task_id: str
    solution: tuple
    """The names of the controls to click."""


SLOW, LINE_NUMBERS = pytest.mark.slow, ("line-numbers", ("View", "Line Numbers"))
CASES = [
    SampleTask("support.world.Panel", "press", "press-1", ("Go",)),
    pytest.param(
        SampleTask("browser", "click-button-sequence", "click-button-sequence-1", ("ONE", "TWO")), marks=SLOW
    ),
    pytest.param(SampleTask("web", "look", "look", ("Add a product",)), marks=SLOW),
    pytest.param(SampleTask("desktop", "editor", *LINE_NUMBERS), marks=[SLOW, needs_desktop]),
    pytest.param(SampleTask("osworld", "os", *LINE_NUMBERS), marks=[SLOW, needs_desktop, needs_osworld]),
]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: case.kind)
def subject(request, tmp_path_factory):
    case, options, folder = request.param, {}, tmp_path_factory.mktemp("campaign")
    with contextlib.ExitStack() as stack:
        if case.kind == "osworld":
            _, options = stack.enter_context(stand_in(tmp_path_factory.mktemp("osworld")))
        if case.kind == "web":
            stack.enter_context(pytest.MonkeyPatch.context()).setenv("SHOP_PASSWORD", PASSWORD)
            options = OPTIONS | {"url": f"http://127.0.0.1:{free_port()}/"}
            write_shop(folder, {"look": task_file('read = "url", contains = "new"')})
        environment = open_environment(
            EnvironmentSettings(kind=case.kind, options=options, folder=str(folder))
        )
        stack.callback(environment.close)
        yield environment, environment.load_task(case.domain, case.task_id), case


def solve(environment, observation, case):
    for name in case.solution:
        (box,) = [element for element in observation.elements if element.name == name]
        result = environment.step(f"pyautogui.click({box.x + box.width // 2}, {box.y + box.height // 2})")
        observation = result.observation
    return result


@pytest.mark.slow
def test_a_solution_scores_one_and_reset_undoes_it(subject):
    environment, task, case = subject
    first = environment.reset(task)
    assert first.screenshot.startswith(b"\x89PNG")
    assert solve(environment, first, case).observation.screenshot != first.screenshot
    assert environment.evaluate() == 1
    assert environment.reset(task) == first
    assert environment.evaluate() == 0


@pytest.mark.slow
@pytest.mark.parametrize(("action", "done"), [("DONE", True), ("FAIL", True), ("WAIT", False)])
def test_special_actions(subject, action, done):
    environment, task, _ = subject
    environment.reset(task)
    assert (environment.step(action).done, environment.evaluate()) == (done, 0)


@pytest.mark.slow
def test_a_bad_action_is_refused_and_never_runs_on_the_host(subject, tmp_path):
    environment, task, _ = subject
    environment.reset(task)
    assert environment.step("pyautogui.click(").refusal
    environment.step(f"open({str(tmp_path / 'canary')!r}, 'w')")
    assert not (tmp_path / "canary").exists()


@pytest.mark.slow
def test_it_can_be_used_again_after_closing(subject):
    environment, task, _ = subject
    environment.close()
    environment.close()
    assert environment.reset(task).instruction


def test_names_are_stable_and_an_unknown_task_is_bad_input(subject):
    environment, task, case = subject
    assert environment.fingerprint() == environment.fingerprint() != ""
    assert environment.load_task(case.domain, case.task_id) == task
    with pytest.raises(InputError):
        environment.load_task(case.domain, "no-such-task")
