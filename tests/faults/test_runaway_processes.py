"""Harnesses that fork or flood, and a browser that dies."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harvest.config import SandboxSettings
from harvest.sandbox import Sandbox, SandboxAccess, why_no_sandbox
from harvest.sandbox.interpreter import Interpreter
from ledger.records import Fault
from splits import Sizes, Suite, stratified_split, write_split
from support.campaigns import make_campaign, session

NOBODY = 65534
AGENT = """
import os
class Agent:
    def reset(self):
        pass
    def predict(self, instruction, obs):
        if instruction == "Press Go.":
            return "x" * 10_000_000, ["WAIT"] * 100
        os.fork()
        return "Both of us answer.", ["WAIT"]
"""
FORTY_CHILDREN = "n=0; while [ $n -lt 40 ]; do sleep 600 >/dev/null 2>&1 & n=$((n + 1)); echo $n; done"


@pytest.mark.slow
def test_a_flood_of_words_is_cut_off_and_a_harness_that_forks_harms_no_later_episode(tmp_path):
    with session(make_campaign(tmp_path, AGENT, search={"repeats": 1})) as opened:
        (flood,), *forked = opened.runs(opened.campaign.seed, opened.tasks.search, "search", "")
        assert (flood.status, "characters in one episode" in flood.error) == ("crashed", True)
        assert (opened.state / flood.path / "traj.jsonl").stat().st_size < 64_000_000
        assert [run.score for (run,) in forked] == [0, 0, 0]
        assert not opened.ledger.count(Fault)


@pytest.mark.skipif(why_no_sandbox() is not None, reason="needs bubblewrap")
def test_the_number_of_processes_is_limited(monkeypatch):
    if tuple(map(int, os.uname().release.split("-")[0].split(".")[:2])) < (5, 14):
        pytest.skip("this kernel does not count a sandbox's processes apart")
    user = {"user": NOBODY, "group": NOBODY} if os.getuid() == 0 else {}  # the kernel exempts root
    no_python = Interpreter((), "/bin/sh", [], [])  # ours may lie where only root can read
    monkeypatch.setattr("harvest.sandbox.find_interpreter", lambda _: no_python)
    with tempfile.TemporaryDirectory() as folder:
        command = Sandbox(SandboxSettings(processes=16)).wrap(
            ["sh", "-c", FORTY_CHILDREN], Path("/usr"), Path(folder), SandboxAccess()
        )
        for path in (Path(folder), *Path(folder).iterdir()):
            path.chmod(0o777)
        ended = subprocess.run(command, capture_output=True, text=True, check=False, cwd="/", **user)
    if user and "bwrap:" in ended.stderr:
        pytest.skip(f"no sandbox for an ordinary user: {ended.stderr}")
    assert 10 <= len(ended.stdout.split()) < 16, ended.stderr


@pytest.mark.slow
def test_an_episode_whose_browser_is_killed_is_played_again_in_a_new_one(tmp_path):
    make_campaign(
        tmp_path,
        AGENT.replace("os.fork()", "pass"),
        environment={"kind": "support.mortal.MortalBrowser", "max_steps": 2},
        search={"repeats": 1},
    )
    suite = Suite.of({"click-test": [f"click-test-{n}" for n in range(3)]})
    shutil.rmtree(tmp_path / "split")
    write_split(stratified_split(suite, Sizes(1, 1, 1), 0), tmp_path / "split")
    (tmp_path / "trouble").touch()
    with session(tmp_path) as opened:
        ((rollout,),) = opened.runs(opened.campaign.seed, opened.tasks.search, "search", "")
        (fault,) = opened.ledger.read(Fault)
    assert (rollout.status, rollout.steps) == ("completed", 2)
    assert (fault.source, fault.reason.startswith("The browser failed")) == ("environment", True)
