import json
import socket
import sys
from dataclasses import replace

import pytest

from harvest.config import Config
from harvest.errors import HarvestError, InputError
from harvest.roles.cli_agent import CliAgentEngineer
from harvest.roles.view import Brief, Guidance
from harvest.sandbox import why_no_sandbox
from ledger.history import Attempt
from ledger.records import CheckRecord, Decision, Patch, Plan
from support.campaigns import harvest, make_campaign, session
from support.evidence import LAMP, evidence, view_of

pytestmark = pytest.mark.skipif(why_no_sandbox() is not None, reason="needs bubblewrap")

KEY = "canary-0123456789"
PROPOSAL = {
    "title": "Remember",
    "modes": [],
    "mechanism": "It forgets.",
    "change": "Keep a list.",
    "locations": ["agent.py"],
    "predictions": [{"id": "P1", "statement": "Less.", "tasks": ["lamp-1"]}],
}
PLAN = Plan(**PROPOSAL, attempt=1, campaign=1, round=1, base="h1")


@pytest.fixture
def brief(tmp_path):
    task = evidence(tmp_path / "runs", {"r1": ([(LAMP, 255), (LAMP, 255)], 0)})
    patch = Patch(attempt=1, revision=1, harness="h2", diff="+earlier line")
    decision = Decision(attempt=1, decision="reject", reason="No gain.", charged=True)
    rules = Config(backbone={"model": "local:x"}).harness
    return Brief(view_of(task), rules, (), (), (Attempt(PLAN, patch, (), (), decision),))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "harness").mkdir()
    (tmp_path / "harness" / "agent.py").write_text("seed\n")
    return tmp_path / "harness"


@pytest.fixture
def engineer(tmp_path, monkeypatch):
    """Builds one whose command may leave notes in $NOTES."""
    (tmp_path / "notes").mkdir()
    for name, value in {"AGENT_KEY": KEY, "OTHER_KEY": "unlisted", "NOTES": str(tmp_path / "notes")}.items():
        monkeypatch.setenv(name, value)

    def build(command, **settings):
        settings = {"variables": ["AGENT_KEY", "NOTES"], "writable": [str(tmp_path / "notes")]} | settings
        return CliAgentEngineer(
            command, Config(backbone={"model": "local:x"}, sandbox={"engineer": settings})
        )

    return build


def writing(plan):
    return f"printf %s '{json.dumps(plan)}' > $HARVEST_PLAN"


def test_a_note_is_in_its_prompt_and_stays_text(tmp_path, engineer, brief, folder):
    noted = replace(brief, guidance=Guidance(notes=("Keep {{ it }} small.\n# $(exit 1)",)))
    assert engineer("cp $HARVEST_PROMPT $NOTES; echo null > $HARVEST_PLAN").plan(noted, folder) is None
    assert '- "Keep {{ it }} small.\\n# $(exit 1)"' in (tmp_path / "notes" / "prompt.md").read_text()


def test_it_plans_from_files_with_the_harness_read_only(tmp_path, engineer, brief, folder):
    (tmp_path / "unlisted").write_text("private")
    command = f"""cp -r $HARVEST_BRIEF $NOTES/brief; env > $NOTES/env; cat {tmp_path}/unlisted > $NOTES/read
        echo edit >> agent.py; echo edit >> $HARVEST_BRIEF/tasks/lamp-1/r1/step_1.png; {writing(PROPOSAL)}"""
    frame = brief.view.tasks[0].facts.runs[0].run.steps[0].after
    before = frame.read_bytes()
    assert engineer(command).plan(brief, folder).title == "Remember"
    notes = tmp_path / "notes"
    assert ((folder / "agent.py").read_text(), (notes / "read").read_text()) == ("seed\n", "")
    assert KEY in (notes / "env").read_text() and "unlisted" not in (notes / "env").read_text()
    assert (notes / "brief/tasks/lamp-1/r1/step_1.png").read_bytes() == frame.read_bytes() == before
    assert "signal repeat" in (notes / "brief/tasks/lamp-1/runs.txt").read_text()
    assert "No gain." in (notes / "brief/attempts/1.json").read_text()
    assert (notes / "brief/attempts/1.diff").read_text() == "+earlier line"


def test_it_has_the_network(engineer, brief, folder):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        call = f"import socket; socket.create_connection({listener.getsockname()}).send(b'hello')"
        assert engineer(f'python -c "{call}"; {writing(None)}').plan(brief, folder) is None
        listener.settimeout(5)
        with listener.accept()[0] as connection:
            assert connection.recv(5) == b"hello"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "complaint"),
    [
        ("true", "no plain file"),
        ("ln -s /etc/passwd $HARVEST_PLAN", "no plain file"),
        ("mkfifo $HARVEST_PLAN", "no plain file"),
        (": > $HARVEST_PLAN", "Invalid JSON"),
        ("head -c 300000 /dev/zero > $HARVEST_PLAN", "bytes"),
        ("echo $AGENT_KEY > $HARVEST_PLAN", "holds a key"),
        (writing({"title": "Alone"}), "mechanism: Field required"),
        (writing(PROPOSAL | {"modes": ["m9"]}), "m9"),
        (writing(PROPOSAL | {"title": "A\0"}), "plain text"),
    ],
)
def test_a_wrong_plan_is_sent_back(engineer, brief, folder, first, complaint):
    corrected = f"rm -f $HARVEST_PLAN; {writing(PROPOSAL)}"
    command = f"if grep -q 'sent back.*{complaint}' $HARVEST_PROMPT; then {corrected}; else {first}; fi"
    assert engineer(command).plan(brief, folder).title == "Remember"


@pytest.mark.parametrize(
    ("command", "settings", "complaint"),
    [
        ("true", {}, "no valid plan in 3 tries"),
        ("echo bad key $AGENT_KEY; exit 3", {}, r"(?s)exited with 3.*bad key \[key\]"),
        ("no-such-agent", {}, "read_only"),
        ("sleep 60", {"seconds": 0.2}, "ran over"),
    ],
)
def test_a_failed_command_is_never_taken_for_having_no_plan(
    engineer, brief, folder, command, settings, complaint
):
    with pytest.raises(HarvestError, match=complaint):
        engineer(command, **settings).plan(brief, folder)


def test_a_patch_that_holds_a_key_is_refused(engineer, brief, folder):
    with pytest.raises(HarvestError, match=r"keys into agent\.py"):
        engineer("echo $AGENT_KEY >> agent.py").patch(brief, PLAN, folder, None)


@pytest.mark.parametrize(
    ("command", "settings", "complaint"),
    [
        (" ", {}, "no command"),
        ("true", {"variables": ["NEVER_SET"]}, "NEVER_SET"),
        ("true", {"read_only": ["/no/such/folder"]}, "does not exist"),
        ("true", {"writable": ["/"]}, "whole file system"),
    ],
)
def test_wrong_settings_are_named_before_any_rollout(engineer, command, settings, complaint):
    with pytest.raises(InputError, match=complaint):
        engineer(command, **settings)


AGENT = '''
import json, os
from pathlib import Path

stage, brief = os.environ["HARVEST_STAGE"], Path(os.environ["HARVEST_BRIEF"])
source, prompt = Path("agent.py").read_text(), Path(os.environ["HARVEST_PROMPT"]).read_text()
if stage == "plan":
    mode = json.loads((brief / "modes.json").read_text())[0]
    prediction = dict(id="P1", statement="Fewer.", tasks=mode["tasks"], check={"fewer": mode["signal"]})
    plan = dict(title="Remember", modes=[mode["id"]], mechanism="It forgets.", change="Keep a set.")
    plan |= dict(locations=["agent.py"], predictions=[prediction])
    Path(os.environ["HARVEST_PLAN"]).write_text(json.dumps(plan))
elif stage == "patch":
    source = source.replace("        if not options:", """\\
        options = [option for option in options if option.action not in self.tried]
        if not options:""")
    source = source.replace("return best", "self.tried.add(best.action)\\n        return best")
    source = source.replace('steps."""', 'steps."""\\n        self.tried = sett()')
    Path("agent.py").write_text(source)
elif "failed the \\"L0\\"" in prompt:
    Path("HARNESS.md").write_text(Path("HARNESS.md").read_text() + "It tries no action twice.\\n")
elif "NameError" in prompt:
    Path("agent.py").write_text(source.replace("sett()", "set()"))
'''


@pytest.mark.slow
def test_a_campaign_promotes_its_patch_after_repairs_for_l0_and_l1(tmp_path):
    (script := tmp_path / "agent-script.py").write_text(AGENT)
    campaign = make_campaign(
        tmp_path / "campaign",
        roles={"engineer": f"command:{sys.executable} {script}"},
        sandbox={"engineer.read_only": [str(script)]},
        search={"rounds": 1, "attempts": 1},
    )
    ran = harvest(campaign, "run")
    assert ran.returncode == 0, ran.stderr
    with session(campaign) as opened:
        failures = {
            (result.revision, result.gate) for result in opened.ledger.read(CheckRecord, passed=False)
        }
    assert failures == {(1, "L0"), (2, "L1")}
