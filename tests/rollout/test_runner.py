import json
import shutil
import tempfile
from pathlib import Path

import pytest

from gaft import RunStatus, read_run
from harvest.errors import OutageError
from ledger.records import Fault, Rollout
from support.campaigns import configure, make_campaign, processes_mentioning, session
from support.executors import wait_until

pytestmark = pytest.mark.slow


def agent(predict, preamble=""):
    return f"""
import json, os, subprocess, sys, threading, time
from reranker import rerank
{preamble}
GO = ["pyautogui.click(40, 30)"]
class Agent:
    def __init__(self, env, model):
        self.env, self.model = env, model
    def reset(self):
        pass
    def predict(self, instruction, obs):
        {predict}
"""


def baseline(opened, tasks=1):
    runs = opened.runs(opened.campaign.seed, opened.tasks.search[:tasks], "search", "")
    return [rollout for task in runs for rollout in task]


def first_words(opened, rollout):
    return read_run(opened.state / rollout.path).steps[0].text


def test_a_rollout_is_stored_as_osworld_would_and_run_only_once(tmp_path):
    with session(make_campaign(tmp_path)) as opened:
        first, again = baseline(opened), baseline(opened)
        assert first == again
        assert opened.ledger.count(Rollout) == 2
    run = read_run(tmp_path / "state" / first[0].path)
    assert (run.status, run.score, run.domain, run.instruction) == (RunStatus.scored, 1, "press", "Press Go.")
    assert (
        run.steps[0].before.stat().st_ino == (tmp_path / "state" / first[1].path / "step_0.png").stat().st_ino
    )
    assert (first[0].usage.calls, first[0].steps) == (1, 1)


def test_finished_episodes_that_the_ledger_missed_are_adopted(tmp_path):
    with session(make_campaign(tmp_path)) as opened:
        first = baseline(opened)
    shutil.rmtree(tmp_path / "state" / "live")
    (tmp_path / "state" / "ledger.duckdb").unlink()
    with session(tmp_path) as opened:
        assert baseline(opened) == first


@pytest.mark.parametrize(
    "preamble", ["", "threading.Thread(target=time.sleep, args=(99,), daemon=True).start()"]
)
def test_every_episode_starts_clean(tmp_path, preamble):
    predict = """seen = [len(SEEN), os.path.exists("note"), os.listdir(os.environ["HOME"])]
        SEEN.append(1); open("note", "w").close(); open(os.path.expanduser("~/note"), "w").close()
        return json.dumps(seen), GO"""
    with session(make_campaign(tmp_path, agent(predict, f"SEEN = []\n{preamble}"))) as opened:
        assert [json.loads(first_words(opened, r)) for r in baseline(opened)] == [[0, False, []]] * 2


def test_a_harness_gets_no_key_of_the_users_and_no_verifier(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "canary")
    monkeypatch.setenv("OTHER_SECRET", "canary")
    with session(make_campaign(tmp_path, agent("return repr([os.environ, sorted(obs)]), GO"))) as opened:
        words = first_words(opened, baseline(opened)[0])
    assert "canary" not in words
    assert "['accessibility_tree', 'elements', 'instruction', 'screenshot']" in words


@pytest.mark.parametrize(
    ("predict", "status", "error"),
    [
        ("raise KeyError('oops')", "crashed", "KeyError: 'oops'"),
        ("os._exit(7)", "crashed", "ended"),
        ("return 'text', 'DONE'", "crashed", "list of strings"),
        ("return 'x' * 20_000_000, GO", "crashed", "bytes"),
        ("return '', ['WAIT'] * 500", "crashed", "at once"),
        ("while True: rerank('q', ['d'])", "crashed", "403"),
        pytest.param("time.sleep(99)", "timed_out", "deadline", marks=pytest.mark.slow),
        pytest.param("while True: print('flood' * 1000)", "timed_out", "deadline", marks=pytest.mark.slow),
    ],
)
def test_a_harness_that_crashes_or_hangs_scores_zero(tmp_path, predict, status, error):
    deadline = 1 if status == "timed_out" else 30
    make_campaign(tmp_path, agent(predict), rollouts={"deadline_seconds": deadline}, search={"repeats": 1})
    with session(tmp_path) as opened:
        (rollout,) = baseline(opened)
    assert (rollout.status, rollout.score, error in rollout.error) == (status, 0, True)
    assert read_run(tmp_path / "state" / rollout.path).status is RunStatus.crashed


def test_a_harness_that_raises_is_not_imported_again_and_starts_clean(tmp_path):
    harness = agent("SEEN.append(1); raise ValueError(IMPORTED, SEEN)", "IMPORTED, SEEN = time.time(), []")
    with session(make_campaign(tmp_path, harness, rollouts={"workers": 1})) as opened:
        first, second = baseline(opened)
    assert first.error == second.error and ", [1])" in first.error


def test_what_a_harness_starts_ends_with_its_episode(tmp_path):
    predict = f"subprocess.Popen(['/bin/sleep', '99'], env={{'MARK': '{tmp_path}/child'}}); return '', GO"
    with session(make_campaign(tmp_path, agent(predict))) as opened:
        assert [rollout.score for rollout in baseline(opened)] == [1, 1]
        wait_until(lambda: not processes_mentioning(f"{tmp_path}/child"), 10)


def test_time_at_the_gateway_is_not_held_against_the_harness(tmp_path):
    make_campaign(tmp_path, rollouts={"deadline_seconds": 4}, search={"repeats": 1})
    (tmp_path / "model-trouble").write_text("slow")
    with session(tmp_path) as opened:
        ((rollout,),) = opened.runs(opened.campaign.seed, opened.tasks.search[1:2], "search", "")
    assert (rollout.status, rollout.steps) == ("completed", 4)


def test_scripts_run_in_the_guest_and_are_recorded(tmp_path):
    predict = "return self.env.controller.run_bash_script('ls', timeout=5)['output'], GO"
    with session(make_campaign(tmp_path, agent(predict))) as opened:
        row = json.loads((opened.state / baseline(opened)[0].path / "traj.jsonl").read_text())
    assert (row["response"], row["scripts"][0]["script"]) == ("bash: ls", "ls")


@pytest.mark.parametrize(
    "trouble", ["reset once", "step once", "die once", pytest.param("hang once", marks=pytest.mark.slow)]
)
def test_a_transient_fault_is_retried_and_never_scored(tmp_path, trouble):
    make_campaign(tmp_path, environment={"patience_seconds": 2})
    (tmp_path / "trouble").write_text(trouble)
    with session(tmp_path) as opened:
        assert [rollout.score for rollout in baseline(opened)] == [1, 1]
        assert opened.ledger.count(Fault) == 1


def test_a_fault_that_stays_on_one_task_leaves_no_score(tmp_path):
    with session(make_campaign(tmp_path)) as opened:
        (tmp_path / "trouble").write_text(f"step {opened.tasks.search[0].id}")
        assert [rollout is None for rollout in baseline(opened, tasks=2)] == [True, True, False, False]


@pytest.mark.parametrize("trouble", ["reset", "step"])
def test_an_outage_pauses_and_the_same_call_then_succeeds(tmp_path, monkeypatch, trouble):
    monkeypatch.setattr("harvest.rollout.runner.PROBE_PAUSES_SECONDS", (0, 0, 0))
    with session(make_campaign(tmp_path)) as opened:
        (tmp_path / "trouble").write_text(trouble)
        with pytest.raises(OutageError, match=f"panel's {trouble} broke"):
            baseline(opened, tasks=4)
        (tmp_path / "trouble").unlink()
        assert all(baseline(opened, tasks=4))


def test_a_model_fault_is_marked_even_if_the_harness_swallows_it(tmp_path):
    predict = """try: rerank("q", ["d"])
        except OSError: pass
        return "", GO"""
    make_campaign(tmp_path, agent(predict))
    (tmp_path / "model-trouble").write_text("down")
    with session(tmp_path) as opened:
        with pytest.raises(OutageError, match="the model is down"):
            baseline(opened)
        assert opened.ledger.count(Rollout) == 0


def test_a_harness_that_crashes_on_an_unexpected_error_in_the_gateway_is_not_scored(tmp_path, monkeypatch):
    monkeypatch.setattr("harvest.rollout.gateway.metering.HarnessRequest.record_answer", lambda *_: 1 / 0)
    with session(make_campaign(tmp_path, search={"repeats": 1})) as opened:
        with pytest.raises(OutageError, match="The gateway failed: ZeroDivisionError"):
            baseline(opened)
        assert (opened.ledger.count(Rollout), opened.ledger.count(Fault)) == (0, 3)


def test_a_task_that_is_broken_for_good_does_not_block_a_resume(tmp_path):
    make_campaign(tmp_path)
    for _ in range(2):
        with session(tmp_path) as opened:
            (tmp_path / "trouble").write_text(f"reset {opened.tasks.search[1].id}")
            assert [rollout is None for rollout in baseline(opened, tasks=2)] == [False, False, True, True]


def test_a_harness_whose_set_up_broke_pauses_instead_of_scoring_zero(tmp_path):
    (tmp_path / "data").mkdir()
    (needed := tmp_path / "data" / "needed").touch()
    source = agent("return '', GO", f"open('{needed}')")
    with session(make_campaign(tmp_path, source, sandbox={"read_only": [str(needed.parent)]})) as opened:
        needed.unlink()
        with pytest.raises(OutageError, match="no longer starts"):
            baseline(opened)
        needed.touch()
        assert [rollout.score for rollout in baseline(opened)] == [1, 1]


def test_repeats_do_not_share_random_numbers(tmp_path):
    dice = agent("return str(DICE.random()), GO", "import random; DICE = random.Random()")
    with session(make_campaign(tmp_path, dice)) as opened:
        assert len({first_words(opened, rollout) for rollout in baseline(opened)}) == 2


def test_a_changed_environment_or_age_starts_a_new_epoch(tmp_path):
    def epoch_of_baseline():
        with session(tmp_path) as opened:
            return baseline(opened)[0].epoch

    make_campaign(tmp_path)
    assert [epoch_of_baseline(), epoch_of_baseline()] == [1, 1]
    (tmp_path / "trouble").write_text("version 2")
    assert epoch_of_baseline() == 2
    configure(tmp_path, rollouts={"epoch_days": 1e-9})
    assert epoch_of_baseline() == 3


def test_rollouts_can_be_kept_on_another_disk(tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        if Path(other).stat().st_dev == tmp_path.stat().st_dev:
            pytest.skip("/dev/shm is not another disk here.")
        (make_campaign(tmp_path) / "state").mkdir()
        (tmp_path / "state" / "rollouts").symlink_to(other)
        with session(tmp_path) as opened:
            rollouts = baseline(opened)
            assert [read_run(opened.state / each.path).score for each in rollouts] == [1, 1]
            assert opened.ledger.count(Fault) == 0
        assert not [*Path(other).rglob(".*"), *(tmp_path / "state/live/episodes").iterdir()]


def test_a_fingerprint_that_comes_back_before_any_rollout_keeps_its_epoch(tmp_path):
    with session(make_campaign(tmp_path)) as opened:
        first = baseline(opened)
    (tmp_path / "trouble").write_text("version: starting up")
    with session(tmp_path) as opened:
        assert opened.runner.epoch.number == 2
    (tmp_path / "trouble").unlink()
    with session(tmp_path) as opened:
        assert baseline(opened) == first


def test_half_an_emoji_in_the_agents_words_does_not_cost_it_the_task(tmp_path):
    with session(make_campaign(tmp_path, agent('return "go " + chr(0xD83D), GO'))) as opened:
        first, _ = baseline(opened)
        assert (first.status, first.score, first_words(opened, first)) == ("completed", 1, "go ?")
