"""BrowserGym as an environment. All but the reading of actions needs the real one: `nox -s browsergym`."""

import contextlib
import sys

import pytest

from harvest.config import EnvironmentSettings
from harvest.envs import open_environment
from harvest.envs.browsergym.environment import parse_calls
from harvest.errors import InputError
from support.frameworks import python_of, site

real, PYTHON = python_of("browsergym")

QUIZ = """
import os
from browsergym.core.registration import register_task
from browsergym.core.task import AbstractBrowserTask

class Quiz(AbstractBrowserTask):
    def __init__(self, seed, role):
        super().__init__(seed)
        self.seed, self.role, self.slow_mo = seed, role, 0
    def setup(self, page):
        page.goto(os.environ["QUIZ_URL"])
        return f"Say {self.seed}.", {}
    def validate(self, page, chat_messages):
        last = chat_messages[-1]
        right = (last["role"], last["message"]) == (self.role, str(self.seed))
        return float(right), right, "", {}

register_task("quiz.say", Quiz, {"role": "assistant"})
register_task("quiz.decline", Quiz, {"role": "infeasible"})
"""


def opened(folder, **options):
    options = {"python": PYTHON, "pause_seconds": 0} | options
    settings = EnvironmentSettings(kind="browsergym", options=options, folder=str(folder))
    return contextlib.closing(open_environment(settings))


def test_calls_are_written_afresh_from_their_values():
    action = '# first\nfill("7", "a" "b")\ngoto(url="https://shop.invalid/")'
    assert parse_calls(action) == ["fill('7', 'ab')", "goto(url='https://shop.invalid/')"]


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        ("import os", "not other Python"),
        ("page.evaluate('1')", "not other Python"),
        ("click(str(1))", "literal values"),
        ("goto(**{'url': 'file:///notes.txt'})", "starts with http"),
        ("goto(' javascript:void(0)')", "starts with http"),
        ("noop()\ngoto(url='view-source:http://shop.invalid')", "starts with http"),
        ("upload_file('7', 'notes.txt')", "Uploads are refused"),
        ("mouse_upload_file(1, 1, 'notes.txt')", "Uploads are refused"),
        ("click(", "not valid Python"),
    ],
)
def test_anything_else_is_refused(action, reason):
    with pytest.raises(ValueError, match=reason):
        parse_calls(action)


@pytest.mark.parametrize(
    ("python", "fix"), [("none/python", "Correct .* python"), (sys.executable, "Install browsergym-core")]
)
def test_a_python_without_browsergym_is_bad_input(tmp_path, python, fix):
    with opened(tmp_path, python=python) as environment, pytest.raises(InputError, match=fix):
        environment.fingerprint()


@pytest.mark.slow
@real
def test_a_miniwob_task_is_played_by_bid_and_by_point(tmp_path):
    with opened(tmp_path) as environment:
        assert "browsergym-core 0.14.3" in environment.fingerprint()
        task = environment.load_task("miniwob", "miniwob.click-test@3")
        environment.preflight(1)
        for action in ("click({0.id!r})", "mouse_click({0.centre.x}, {0.centre.y})"):
            seen = environment.reset(task)
            (button,) = [element for element in seen.elements if element.role == "button"]
            assert f"[{button.id}] button" in seen.accessibility_tree and button.showing
            for bad, reason in (
                ("exec('1')", "Invalid action type"),
                ("click('999')", "999"),
                ("x = 1", "Python"),
            ):
                result = environment.step(bad)
                assert reason in result.refusal and not result.done
                assert reason in result.observation.extra["browsergym"]["last_action_error"]
            assert environment.step("WAIT").refusal is None and environment.evaluate() == 0
            assert environment.step(action.format(button)).done and environment.evaluate() == 1


@pytest.mark.slow
@real
def test_the_answer_reaches_a_task_of_ones_own_and_only_listed_hosts_are_reached(tmp_path):
    (tmp_path / "quiz.py").write_text(QUIZ)
    with site() as listed, site() as other:
        options = {"modules": ["quiz"], "variables": {"QUIZ_URL": f"http://{listed.host}/"}}
        with opened(tmp_path, hosts=[listed.host], **options) as environment:
            for name, action, answer, score in (
                ("say", "DONE", "7", 1),
                ("say", "send_msg_to_user('7')", "7", 1),
                ("say", "send_msg_to_user('8')", "8", 0),
                ("decline", "FAIL", "7", 1),
            ):
                assert (
                    environment.reset(environment.load_task("quiz", f"quiz.{name}@7")).instruction == "Say 7."
                )
                assert environment.step(action).done and environment.evaluate(answer) == score
            environment.reset(environment.load_task("quiz", "quiz.say"))
            assert environment.step(f"goto('http://{other.host}/')").refusal and not other.visits
        with opened(tmp_path, **options) as environment:
            with pytest.raises(InputError, match=r"The nearest is quiz\.say"):
                environment.load_task("quiz", "quiz.sai")
            environment.load_task("quiz", "quiz.say")
            with pytest.raises(InputError, match=r"(?s)quiz\.say cannot be set up.*hosts lists them"):
                environment.preflight(1)
