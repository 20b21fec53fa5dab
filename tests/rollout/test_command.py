"""The command executor, with runners that behave and runners that do not."""

import json
import os
import sys
import time
from pathlib import Path

import pytest

from harvest.campaign.doctor import check_setup
from harvest.errors import InputError, OutageError
from harvest.rollout.executors.command.batch import CommandBatch, recover_batches
from harvest.rollout.runner import RolloutRequest
from harvest.rollout.store import Store
from ledger.records import Fault, Rollout
from support.campaigns import DOMAINS, configure, harvest, make_campaign, session, start
from support.executors import RUNNER, by_command, decisions, wait_until

pytestmark = pytest.mark.slow


def external(folder, command=f"{RUNNER} arena", **settings):
    """A campaign with nothing of Harvest's to play it: only task files, as WindowsAgentArena has them."""
    make_campaign(folder)
    for domain in DOMAINS:
        (folder / "examples" / domain).mkdir(parents=True)
        for number in range(1000, 1003):
            task = {"id": "any", "instruction": f"Do {domain}.", "evaluator": {"func": "exact_match"}}
            (folder / "examples" / domain / f"{domain}-{number}.json").write_text(json.dumps(task))
    configure(folder, environment={"kind": "external"}, **{"rollouts": by_command(command)} | settings)
    settings = (folder / "harvest.toml").read_text()
    (folder / "harvest.toml").write_text(
        settings.replace(f'options.trouble = "{folder}/trouble"', 'options.tasks = "examples"')
    )
    return folder


def requests(opened, tasks, draw="search"):
    return [
        RolloutRequest(opened.campaign.seed, task, "search", 0, draw) for task in opened.tasks.search[:tasks]
    ]


def jobs(opened, tasks):
    return opened.runner.jobs_for(requests(opened, tasks))


def write(folder, files):
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)


def played(folder):
    return (folder / "played").read_text().split()


@pytest.mark.heavy
def test_a_campaign_on_windows_agent_arenas_layout_survives_a_kill_and_plays_nothing_twice(tmp_path):
    folder = external(tmp_path, search={"repeats": 1, "rounds": 1})
    tasks = json.loads((folder / "split" / "search.json").read_text())
    (folder / "runner-trouble").write_text(f"hang {tasks['switchb'][0]}")
    running = start(folder, "run")
    wait_until(lambda: (folder / "hanging").exists() or running.poll() is not None)
    time.sleep(0.02)  # a file's time is coarse
    running.kill()
    running.communicate()
    (folder / "runner-trouble").unlink()
    assert len(played(folder)) == 2

    resumed = harvest(folder, "run", "--json")
    assert decisions(resumed.stdout)[1:3] == (16, ["promote"]), resumed.stderr
    assert (len(played(folder)), json.loads(resumed.stdout)["faults"]) == (16, 0)
    assert not Path("/proc", (folder / "hanging").read_text(), "cwd").exists()
    assert not any((folder / "state" / "batches").iterdir())


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Its runner is whatever a test writes to `runner`."""
    with session(external(tmp_path_factory.mktemp("campaign"), ". ./runner")) as opened:
        yield opened


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (None, "left no result for it. It exited with 3. no VM"),
        ({"traj.jsonl": '{"step_num": 1, "action": "DONE"}'}, "there is no result.txt"),
        ({"result.txt": ""}, "not a score"),
        ({"result.txt": "nan"}, "not a score"),
        ({"result.txt": "0.0", "traj.jsonl": '{"Error": "Time limit exceeded"}'}, "Time limit exceeded"),
    ],
)
def test_a_missing_or_unscored_result_is_a_fault_and_never_a_zero(opened, tmp_path, files, reason):
    bad, good = jobs(opened, 2)
    (opened.folder / "runner").write_text(f'cp -R {tmp_path} "$HARVEST_RESULTS"; echo no VM; exit 3')
    write(tmp_path / good.task.id / "try-1", {"result.txt": "True", "note.log": "sk-of-mine!"})
    (tmp_path / "args.json").write_text('{"api_key": "sk-of-mine"}')
    if files:
        write(tmp_path / bad.task.id, files)
    scored, failed = opened.runner.executor.run([bad, good])
    assert (failed.fault.rollout, reason in failed.fault.reason) == (bad.key.id, True), failed
    kept = opened.state / scored.rollout.path
    assert (scored.rollout.score, (kept / "note.log").read_text()) == (1, "[secret]!")
    assert (kept / "instruction.txt").read_text() == "Do switch."


def test_a_runner_that_does_not_start_pauses_the_campaign(opened, monkeypatch):
    monkeypatch.setattr("harvest.rollout.runner.PROBE_PAUSES_SECONDS", (0,))
    (opened.folder / "runner").write_text("./no-such-runner")
    with pytest.raises(OutageError, match=r"exited with 127.*no-such-runner"):
        opened.runner.run(requests(opened, 4, "unstarted"), "")
    assert opened.ledger.count(Rollout) == 0


def test_a_runner_that_stalls_is_ended(tmp_path):
    with session(external(tmp_path, rollouts=by_command("sleep 600", stall_seconds=0.1))) as opened:
        (result,) = opened.runner.executor.run(jobs(opened, 1))
    assert "stall_seconds" in result.fault.reason


@pytest.mark.parametrize("keys", ["[os.environ['OPENAI_API_KEY']]", "[*keys.values()][:3]"])
def test_a_runner_is_ended_when_the_backbone_fails_the_common_key_or_task_after_task(opened, keys):
    script = f"""import contextlib, json, os, reranker
keys = json.load(open(os.environ['HARVEST_KEYS']))
for os.environ['OPENAI_API_KEY'] in {keys}:
    with contextlib.suppress(OSError): reranker.rerank('q', ['d'])"""
    (opened.folder / "runner").write_text(f'cd "$HARVEST_HARNESS"; {sys.executable} -c "{script}"; sleep 600')
    (opened.folder / "model-trouble").write_text("down")
    results = list(opened.runner.executor.run(jobs(opened, 4)))
    (opened.folder / "model-trouble").unlink()
    assert [result.fault.source for result in results] == ["model"] * 4


def test_doctor_checks_the_executor_and_starts_no_machine(opened):
    checkups = {checkup.name: checkup for checkup in check_setup(opened.folder)}
    assert (checkups["environment"].ok, checkups["executor"].ok) == (True, True)


def test_a_harness_that_always_raises_does_not_pass_for_an_outage(tmp_path):
    """The probe plays a harness that has worked, and many faults of one call are one event."""
    command = 'test -e "$HARVEST_HARNESS/bad" && echo >>calls || cp -R made "$HARVEST_RESULTS"'
    folder = make_campaign(tmp_path, each=4, rollouts=by_command(command))
    with session(folder) as opened:
        write(folder / "made" / opened.tasks.search[0].id, {"result.txt": "1"})
        opened.runner.run(requests(opened, 1), "")
        (folder / "harness" / "bad").touch()
        bad = opened.workspace.freeze(folder / "harness", "Bad")
        assert (
            opened.runner.run([RolloutRequest(bad, task, "search", 0) for task in opened.tasks.search], "")
            == [None] * 16
        )
        assert (opened.ledger.count(Fault), (folder / "calls").read_text()) == (48, "\n" * 3)


def test_a_result_that_came_after_the_gateway_had_gone_is_not_stored(tmp_path):
    with session(external(tmp_path)) as opened:
        early, late = jobs(opened, 2)
        results = CommandBatch(opened.state, [early, late], {}).results
        (stamp := results.with_name("stamp")).touch()
        for job, seconds in ((early, -1), (late, 1)):
            write(results / job.task.id, {"result.txt": "0"})
            os.utime(results / job.task.id / "result.txt", (0, stamp.stat().st_mtime + seconds))
        recover_batches(store := Store(opened.state), opened.progress)
    assert (store.find(early.key).score, store.find(late.key)) == (0, None)


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"rollouts": {}}, 'executor = "command"'),
        ({"rollouts": {"executor": "slurm"}}, "one of local, ray, command"),
        ({"rollouts": {"executor": "command"}}, "command: Field required"),
        ({"rollouts": by_command(listen="0.0.0.0:80")}, "the one address"),
        ({"sandbox": {"required": True}}, "allow_unconfined"),
    ],
)
def test_wrong_settings_name_the_fix(tmp_path, settings, fix):
    with pytest.raises(InputError, match=fix), session(external(tmp_path, **settings)):
        pass
