"""Recording, replaying and continuing runs, with real harness processes."""

import json
import shutil

import pytest
from click.testing import CliRunner

from gaft import read_run
from harvest.cli import cli
from harvest.records import Element, Observation, StepResult
from harvest.rollout.replay.player import RunnerPlayer
from harvest.rollout.replay.transcript import TRANSCRIPT, Screen
from harvest.rollout.runner import RolloutRequest
from ledger.records import Fault
from ledger.replays import FailedRestore, count_live, replays_of
from support.campaigns import make_campaign, session

pytestmark = pytest.mark.slow

# It toggles the lamp twice, and so fails, unless an edit at one of the marks stops it.
AGENT = """
import random, time, uuid
from reranker import rerank

class Agent:
    def __init__(self, env):
        self.env = env

    def reset(self):
        self.step = 0

    def predict(self, instruction, obs):
        self.step += 1
        query, action = f"{instruction} {random.random()} {list({'a', 'b', 'c'})}", "pyautogui.click(5, 5)"
        # BEFORE
        rerank(query, ["lamp", "Go"])
        if self.step == 3:
            action = "pyautogui.click(5, 25)"
        # AFTER
        return "", [action]
"""
RETRIES_FOR_EVER = """while True:
            with __import__('contextlib').suppress(OSError):
                rerank('Again.', [])
            time.sleep(1)"""
GO_EARLY = "if self.step == 2: action = 'pyautogui.click(5, 25)'"


def edited(folder, mark="# AFTER", code="pass", name="edit"):
    shutil.rmtree(folder / name, ignore_errors=True)
    agent = shutil.copytree(folder / "harness", folder / name) / "agent.py"
    agent.write_text(agent.read_text().replace(mark, code))
    return folder / name


def replay(folder, edit, *options):
    arguments = ["-C", str(folder), "replay", "--harness", str(edit), *options]
    return CliRunner().invoke(cli, arguments, catch_exceptions=False)


def record_baseline(folder, agent=AGENT):
    with session(make_campaign(folder, agent, search={"gate": "replay", "repeats": 1})) as opened:
        opened.baselines.run_both_splits(opened.campaign.seed)
    return folder


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A campaign with a baseline, whose environment and model have since broken."""
    folder = record_baseline(tmp_path_factory.mktemp("recorded"))
    (folder / "trouble").write_text("reset\nstep")
    (folder / "model-trouble").write_text("down")
    return folder


@pytest.mark.parametrize(
    ("mark", "code", "step", "output", "shown"),
    [
        ("# AFTER", "unused = 1", None, None, None),
        ("# AFTER", GO_EARLY, 2, "action", "click(5, 25)"),
        ("# BEFORE", "query += ' Hurry.' * (self.step == 3)", 3, "request", "Hurry."),
        ("# AFTER", "time.sleep(40 * (self.step == 2))", 2, "wait", "waits 40 s"),
        ("# AFTER", "self.env.controller.run_bash_script('ls')", 1, "script", "ls"),
        ("self.step = 0", "self.step = 0; time.sleep(40)", 1, "wait", "waits 40 s"),
        ("# AFTER", "import asyncio; asyncio.run(asyncio.sleep(0.01))", 1, "wait", "waits 0.01 s"),
        ("# BEFORE", RETRIES_FOR_EVER, 1, "request", "Again."),
        ("# AFTER", "1 / (self.step - 2)", 2, "ending", "ZeroDivisionError"),
    ],
)
def test_replay_names_the_first_output_that_differs(recorded, mark, code, step, output, shown):
    runs = json.loads(replay(recorded, edited(recorded, mark, code), "--json").stdout)["runs"]
    assert sorted(run["task_id"].split("-")[0] for run in runs) == ["press", "switch", "switchb", "switchc"]
    assert {(run["diverges_at"], run["output"]) for run in runs} == {(step, output)}
    assert all(shown is None or (shown in run["new"] and shown not in run["old"]) for run in runs)


def test_a_slow_replay_outlasts_the_threads_that_finished_before_it(recorded):
    slow = "__import__('threading').Event().wait(0.3 * (instruction == 'Press Go.'))"
    assert json.loads(replay(recorded, edited(recorded, code=slow), "--json").stdout)["unchanged"] == 4


def test_replay_prints_old_and_new_side_by_side_and_as_text(recorded):
    said = replay(recorded, edited(recorded, code="action += '\\x1b[2J' * (self.step == 3)")).stdout
    assert any(line.count("pyautogui.click(5, 25)") == 2 for line in said.splitlines())
    assert "changes 4 of 4 search runs" in said and "3 that failed and 1 that passed" in said
    assert "\x1b" not in said


def test_replay_explains_an_edit_that_does_not_start_and_a_harness_with_no_runs(recorded):
    broken = replay(recorded, edited(recorded, "import random,", "import no_such_module,"))
    assert broken.exit_code == 2 and "no_such_module" in broken.stderr
    unknown = replay(recorded, recorded / "harness", "--against", "edit")
    assert unknown.exit_code == 2 and "no stored search runs" in unknown.stderr


def test_a_harness_that_cannot_repeat_itself_is_told_which_output_differed(tmp_path):
    record_baseline(tmp_path, AGENT.replace("# BEFORE", "query += uuid.uuid4().hex * (self.step == 2)"))
    result = json.loads(replay(tmp_path, edited(tmp_path), "--json").stdout)
    assert (result["changed"], result["unreplayable"]) == (0, 4)
    assert all("the request at step 2 differs" in run["reason"] for run in result["runs"])


def switch_run(opened, edit):
    """The request that replays a failed run of the seed with an edit, and the player."""
    task = next(task for task in opened.tasks.search if task.domain == "switch")
    (source,) = opened.runner.run([RolloutRequest(opened.campaign.seed, task, "search", 0)], "")
    harness = opened.workspace.freeze(edit, "")
    return RolloutRequest(harness, task, "search", 0, "replay-test", source), RunnerPlayer(opened.runner, "")


@pytest.mark.parametrize("executor", ["local", "support.executors.OneRemote"])
def test_a_changed_run_goes_on_from_the_restored_state_and_pays_only_for_the_rest(tmp_path, executor):
    with session(make_campaign(tmp_path, AGENT, rollouts={"executor": executor})) as opened:
        request, player = switch_run(opened, edited(tmp_path, code=GO_EARLY))
        assert player.replay([request]) == ["changed"]
        (tmp_path / "model-trouble").write_text("down")
        (run,) = player.run([request])
        # It passes only if the first click was repeated on the real panel.
        assert (request.source.score, run.score, run.steps, run.live) == (0, 1, 2, True)
        assert run.reused == run.usage and run.usage.calls == 2
        assert [len(step.exchanges) for step in read_run(opened.state / run.path).steps] == [1, 1]
        assert opened.ledger.query("SELECT sum(calls), sum(rollouts) FROM costs").rows == ((3, 2),)
        assert replays_of(opened.ledger, [request.source.id]) == [run.id]


def test_a_run_that_asks_anew_and_acts_the_same_needs_no_environment(tmp_path):
    with session(make_campaign(tmp_path, AGENT)) as opened:
        request, player = switch_run(opened, edited(tmp_path, "# BEFORE", "query += '!' * (self.step == 2)"))
        (tmp_path / "trouble").write_text("reset")
        (run,) = player.run([request])
        assert (run.live, run.usage.calls, run.reused.calls) == (False, 3, 2)
        assert count_live(opened.ledger, opened.campaign.id) == 1


def test_a_state_that_does_not_come_back_gives_no_score_and_is_tried_once(tmp_path):
    with session(make_campaign(tmp_path, AGENT)) as opened:
        request, player = switch_run(opened, edited(tmp_path, code=GO_EARLY))
        (tmp_path / "trouble").write_text("lamp starts on")
        assert player.run([request]) == [None] and not player.was_restored(request)
        assert "at the start, the elements differed" in player.explain_fallbacks()
    (tmp_path / "trouble").unlink()
    with session(tmp_path) as opened:
        assert RunnerPlayer(opened.runner, "").run([request]) == [None]
        assert (opened.ledger.count(FailedRestore), opened.ledger.count(Fault)) == (1, 0)


@pytest.mark.parametrize(
    ("old", "new", "value", "same"),
    [
        ("Changed 2026-01-05 23:59:58", "Changed 2026-01-06 00:00:04", "", True),
        ("Saved at 9:59 AM", "Saved at 12:01 PM", "", True),
        ("Due 2026-01-05", "Due 2026-01-06", "", False),
        ("3 issues at 9:59", "4 issues at 9:59", "", False),
        ("Start", "Start", "10:30", False),
    ],
)
def test_a_restored_screen_may_differ_in_a_time_stamp_and_in_nothing_else(old, new, value, same):
    def screen(name, value):
        element = Element("text", name, 0, 0, 9, 9, interactive=False, showing=True, value=value)
        return Screen.of(StepResult(Observation("", b"", (element,), f"text: {name}"))).without_times()

    assert (screen(old, "") == screen(new, value)) == same


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"\x1f\x8b")])
def test_a_run_with_no_usable_transcript_is_not_replayed(recorded, tmp_path, damage):
    copy = shutil.copytree(recorded / "state", tmp_path / "state")
    shutil.copytree(recorded / "split", tmp_path / "split")
    shutil.copy(recorded / "harvest.toml", tmp_path)
    damage(next(copy.glob(f"rollouts/search/**/{TRANSCRIPT}")))
    result = json.loads(replay(tmp_path, recorded / "harness", "--json").stdout)
    assert (result["unchanged"], result["unreplayable"]) == (3, 1)
