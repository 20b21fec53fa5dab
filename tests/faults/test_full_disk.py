import json
import os
import re
import subprocess
import sys

import pytest

from harvest.errors import OutageError
from harvest.sandbox import why_no_sandbox
from support import full_disk
from support.campaigns import make_campaign, session
from support.logged import MAX_DISK_MB

pytestmark = pytest.mark.slow


@pytest.mark.skipif(why_no_sandbox() is not None, reason="needs bubblewrap, to mount small disks")
def test_a_full_disk_pauses_wherever_it_is_met_and_nothing_is_held_against_a_harness(tmp_path):
    mounts = []
    for name in ("campaign", "t"):
        (tmp_path / name).mkdir()
        mounts += ["--size", str(MAX_DISK_MB * 2**20), "--tmpfs", str(tmp_path / name)]
    command = [sys.executable, "-P", full_disk.__file__, str(tmp_path / "campaign")]
    ended = subprocess.run(
        ["bwrap", "--dev-bind", "/", "/", *mounts, *command],
        env=os.environ | {"TMPDIR": str(tmp_path / "t"), "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        check=False,
    )
    if "Unknown option --size" in ended.stderr:
        pytest.skip("needs bubblewrap 0.7")
    assert ended.returncode == 0, ended.stderr
    found = json.loads(ended.stdout)
    assert list(found["said"]) == ["store", "git", "temporary", "ledger"]
    assert all(re.search("No space left|Out of diskspace|is full", text) for text in found["said"].values())
    assert "git add failed" in found["said"]["git"]
    assert found["decisions"] == ["promote"]
    assert sorted(found["scores"]) == [["completed", 0]] * 6 + [["completed", 1]] * 10
    assert found["finished"] <= 16 + 1  # the episode that was being stored when the disk filled


def test_a_store_that_cannot_be_written_is_no_broken_task_although_the_ledger_works(tmp_path):
    with session(make_campaign(tmp_path, search={"repeats": 1})) as opened:
        (tmp_path / "state" / "live" / "episodes").touch()
        with pytest.raises(OutageError, match="live/episodes"):
            opened.runs(opened.campaign.seed, opened.tasks.search[:1], "search", "")
