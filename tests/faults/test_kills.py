import os
import random
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from harvest.records import Observation
from harvest.rollout import store
from harvest.rollout.recording import Recording
from harvest.rollout.store import Store
from support.campaigns import processes_mentioning
from support.kills import kill_and_resume, wait_until_gone
from support.world import png

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

KILLED_IN_MID_COMMAND = """
import os
from harvest.process import run_with_timeout
from harvest.process.scratch import make_scratch
script = "mkdir shut; chmod 0 shut; touch begun; sleep 600"
run_with_timeout(["sh", "-c", script], make_scratch(), os.environ, 600)
"""


@pytest.mark.slow
def test_a_killed_campaign_ends_as_an_undisturbed_one_does(tmp_path):
    stages = ["analysis", "confirmation"]
    kills = kill_and_resume(tmp_path, [stages], random.Random(0), commands=["run"])
    assert [kill.aim.stage for kill in kills] == stages


@pytest.mark.slow
def test_a_kill_leaves_no_folder_and_no_command_even_without_a_sandbox(tmp_path):
    variables = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", KILLED_IN_MID_COMMAND], env=variables) as victim:
        while not list(tmp_path.glob("*/begun")):
            assert victim.poll() is None
            time.sleep(0.01)
        assert len(processes_mentioning(tmp_path)) >= 3
        victim.kill()
    wait_until_gone(tmp_path)


def test_a_resume_waits_for_a_worker_that_is_still_storing_its_episode(tmp_path, monkeypatch):
    recording, seen = Recording(Store(tmp_path), Observation("Go.", png([0]))), []

    def finish(_):
        seen.extend(path.name for path in tmp_path.glob("live/episodes/*/*.png"))
        recording.discard()

    monkeypatch.setattr(store, "time", SimpleNamespace(monotonic=lambda: 0, sleep=finish))
    Store(tmp_path).discard_drafts()
    assert seen == ["step_0.png"]
