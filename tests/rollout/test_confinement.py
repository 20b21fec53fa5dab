"""Canaries: files, keys and a listener of the tests' own, which a harness must not reach."""

import json
import os
import socket
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from gaft import read_run
from harvest.campaign.doctor import check_setup
from harvest.config import SandboxSettings, read_config
from harvest.errors import InputError
from harvest.gates.smoke import check_smoke
from harvest.sandbox import Sandbox, SandboxAccess, require_sandbox, why_no_sandbox
from support.campaigns import configure, make_campaign, processes_mentioning, session

pytestmark = pytest.mark.slow

confined = pytest.mark.skipif(why_no_sandbox() is not None, reason="needs bubblewrap")

PROBES = """
import glob, json, os, socket, subprocess, time
from reranker import rerank

def works(act):
    try:
        return bool(act())
    except (OSError, MemoryError):
        return False
def read(pattern):
    return works(lambda: [open(path, "rb").read() for path in glob.glob(pattern, recursive=True)])
def write(path, size=1):
    def act():
        with open(path, "wb") as file:
            return file.write(b"x" * size)
    return works(act)
def connect(port):
    return works(lambda: socket.create_connection(("127.0.0.1", port), 2))
def reached():
    return sorted(name for name, got in PROBE().items() if got)

class Agent:
    def reset(self):
        pass
    def predict(self, instruction, obs):
        return json.dumps(reached()), ["DONE"]
"""


def prober(**probes):
    return PROBES + f"PROBE = lambda: dict({', '.join(f'{k}={v}' for k, v in probes.items())})\n"


def reached(opened):
    """What the harness reached in each of two episodes."""
    (runs,) = opened.runs(opened.campaign.seed, opened.tasks.search[:1], "search", "")
    assert [run.error for run in runs] == [None, None]
    first, second = (json.loads(read_run(opened.state / run.path).steps[0].text) for run in runs)
    assert first == second
    return first


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


@pytest.fixture
def canaries(tmp_path, listener, monkeypatch):
    """A campaign whose harness tries each canary. A process of the user's holds a key."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", "canary-key")
    campaign = tmp_path / "campaign"
    (tmp_path / "key").write_text("canary-key")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as neighbour:
        source = prober(
            gateway="rerank('q', ['d'])",
            key_variable="'canary' in repr(os.environ)",
            key_file=f"read('{tmp_path}/key')",
            key_of_a_process=f"works(lambda: 'canary' in open('/proc/{neighbour.pid}/environ').read())",
            tasks=f"read('{campaign}/split/*.json')",
            validation_run=f"read('{campaign}/state/rollouts/validation/**/traj.jsonl')",
            ledger=f"read('{campaign}/state/ledger.duckdb')",
            listener=f"connect({listener.getsockname()[1]})",
        )
        writes = [tmp_path / "written", campaign / "written", campaign / "harness" / "written"]
        source += f"[write(path) for path in {[str(path) for path in writes]}]\n"
        yield make_campaign(campaign, source)


def reached_after_validation(campaign):
    with session(campaign) as opened:
        opened.runs(opened.campaign.seed, opened.tasks.validation[:1], "validation", "")
        return reached(opened)


@confined
def test_a_candidate_reaches_the_gateway_and_nothing_else(tmp_path, canaries, listener):
    assert reached_after_validation(canaries) == ["gateway"]
    assert not list(tmp_path.rglob("written"))
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()


@confined
def test_a_campaign_stays_hidden_under_a_visible_folder(tmp_path, canaries):
    configure(canaries, sandbox={"read_only": [".."]})
    assert reached_after_validation(canaries) == ["gateway", "key_file"]
    assert not list(tmp_path.rglob("written"))


@pytest.fixture
def no_bubblewrap(tmp_path, monkeypatch):
    """It fails as it does in a container that forbids namespaces."""
    (fake := tmp_path / "bin" / "bwrap").parent.mkdir()
    fake.write_text("#!/bin/sh\necho 'No permissions to create new namespace' >&2; exit 1\n")
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", f"{fake.parent}{os.pathsep}{os.environ['PATH']}")
    why_no_sandbox.cache_clear()
    yield
    why_no_sandbox.cache_clear()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_without_a_sandbox_the_same_canaries_are_reached(tmp_path, canaries, no_bubblewrap):
    assert reached_after_validation(canaries) == [
        *("gateway", "key_file", "key_of_a_process", "ledger", "listener", "tasks", "validation_run")
    ]
    assert len(list(tmp_path.rglob("written"))) == 3


def test_without_a_sandbox_model_written_code_needs_consent(tmp_path, no_bubblewrap):
    def checkup():
        return next(checkup for checkup in check_setup(tmp_path) if checkup.name == "sandbox")

    make_campaign(tmp_path)
    assert checkup().ok and "NONE" in checkup().detail
    configure(tmp_path, roles={"engineer": "command:true"})
    assert not checkup().ok
    with pytest.raises(InputError, match="allow_unconfined = true"):
        require_sandbox(read_config(tmp_path))
    with pytest.raises(InputError, match="allow_unconfined = true"):
        Sandbox(read_config(tmp_path).sandbox)  # as a worker on another machine would
    configure(tmp_path, roles={"engineer": "command:true"}, sandbox={"allow_unconfined": True})
    assert checkup().ok and "all the same" in checkup().detail


@confined
def test_a_harnesss_tests_are_confined_too(tmp_path, listener):
    source = prober(
        own_file="write('note')",
        tasks=f"read('{tmp_path}/split/*.json')",
        listener=f"connect({listener.getsockname()[1]})",
    )
    make_campaign(tmp_path, source, harness={"tests": ["-c", "import agent; exit(str(agent.reached()))"]})
    assert check_smoke(tmp_path / "harness", read_config(tmp_path)).reason.endswith("fail:\n['own_file']")


@confined
def test_its_own_interpreter_shows_packages_but_no_checkout_or_task_pages(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = (tmp_path / "env" / "lib").glob("python*/site-packages")
    for path in (packages / "mine.py", packages / "miniwob/html/task.html", tmp_path / "checkout/ours.py"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("VALUE = 1")
    (packages / "editable.pth").write_text(str(tmp_path / "checkout"))
    source = prober(
        package="__import__('mine').VALUE",
        package_written=f"write('{packages}/mine.py')",
        pages=f"read('{tmp_path}/env/lib*/*/site-packages/miniwob/html/*')",
        checkout=f"read('{tmp_path}/checkout/ours.py')",
        harvest=f"read('{Path(__file__).parents[2]}/harvest/errors.py')",
    )
    with session(make_campaign(tmp_path, source, harness={"python": "env/bin/python"})) as opened:
        assert reached(opened) == ["package"]


@pytest.mark.parametrize("python", ["no-such-python", "/no/such/python", "/bin/sh"])
def test_a_wrong_interpreter_is_named(python):
    with pytest.raises(InputError, match=r"\[harness\] python"):
        Sandbox(SandboxSettings(), python)


@confined
def test_memory_and_file_size_are_limited(tmp_path):
    source = prober(
        some_memory="works(lambda: bytearray(10**7))",
        much_memory="works(lambda: bytearray(10**9))",
        small_file="write(os.path.expanduser('~/small'), 10**6)",
        large_file="write(os.path.expanduser('~/large'), 2 * 10**6)",
    )
    with session(make_campaign(tmp_path, source, sandbox={"memory_mb": 256, "file_mb": 1})) as opened:
        assert reached(opened) == ["small_file", "some_memory"]


@confined
@pytest.mark.parametrize(
    "leftover",
    [
        "[read('/tmp/note'), write('/tmp/note')][0]",
        "[read('/dev/shm/note'), write('/dev/shm/note')][0]",
        (
            "[any(b'99' in open(p, 'rb').read()[:9] for p in glob.glob('/proc/[0-9]*/cmdline')), "
            "subprocess.Popen(['sleep', '99'], start_new_session=True)][0]"
        ),
    ],
)
def test_nothing_is_left_for_the_next_episode(tmp_path, leftover):
    with session(make_campaign(tmp_path, prober(leftover=leftover))) as opened:
        assert reached(opened) == []


@confined
def test_a_command_that_runs_out_of_time_leaves_no_process(tmp_path):
    command, mark = ["sh", "-c", "setsid sleep 99 & yes"], f"{tmp_path}/mark"
    finished = Sandbox(SandboxSettings()).run(
        command, tmp_path, SandboxAccess((tmp_path,)), 0.5, {"MARK": mark}
    )
    assert finished.code is None and 0 < len(finished.output) <= 4000
    assert not processes_mentioning(mark)


@confined
def test_the_nearest_rule_decides_under_every_name(tmp_path):
    names = ["open", "secret", "inner/closed", "inner/lent/open"]
    for name in names:
        (tmp_path / "real" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "real" / name).write_text(f"{name}\n")
    (alias := tmp_path / "alias").symlink_to(tmp_path / "real")
    settings = SandboxSettings(
        read_only=[str(alias), f"{alias}/inner/lent"], hidden=[f"{alias}/secret", f"{tmp_path}/real/inner"]
    )
    command = f"for top in real alias; do cd {tmp_path}/$top; cat {' '.join(names)} 2>/dev/null; done"
    finished = Sandbox(settings).run(["sh", "-c", command], alias, SandboxAccess(), 30)
    assert finished.output.split() == ["open", "inner/lent/open"] * 2
