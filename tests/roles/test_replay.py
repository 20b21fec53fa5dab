"""Model-written replies from a real round, played back by role and task on some of its browser tasks.

What a reply says of other tasks and of second runs is left out. So are the coordinates of a cited click,
since a page's layout shifts by a few pixels between builds of Chromium.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

from harvest.campaign.search import search
from harvest.roles import open_roles
from ledger.records import CheckRecord, Finding, Mode, Rollout
from splits import Split, Suite, write_split
from support.campaigns import RANKER, configure, session
from support.scripted import Scripted, words

REPLIES = json.loads((Path(__file__).parent / "replay" / "round.json").read_text())
# Each task with the name that its first run's finding had before the Clusterer.
SEARCH = {"click-checkboxes-large-812133": "F1", "enter-date-942578": "F5", "read-table-253051": "F9"}
VALIDATION = ("enter-date-447498", "read-table-740077")
MODE = "submits-before-the-required-inputs-are"


def suite(tasks):
    return Suite.of({task.rpartition("-")[0]: [task] for task in tasks})


def about(role, conversation):
    (reply,) = [reply for task, reply in REPLIES[role].items() if task in words(conversation.turns[0])]
    return reply


def analyst(conversation):
    reply = about("analyst", conversation)
    return reply | {"findings": [reply["findings"][0] | {"also": []}]}


def clusterer(conversation):
    asked = re.findall(r'^(F\d+)\b.*?"(.*?)"', words(conversation.turns[0]), re.MULTILINE)
    names = {SEARCH[task]: name for name, task in asked}
    modes = REPLIES["clusterer"]["modes"]
    return {"modes": [m | {"findings": [names[f] for f in m["findings"] if f in names]} for m in modes]}


def validator(conversation):
    return json.loads(re.sub(r"click\(\d+, \d+\)", "click(", json.dumps(about("validator", conversation))))


def engineer():
    planning, patching = REPLIES["engineer"]
    (plan,) = planning["calls"]
    predictions = [p | {"tasks": [t for t in p["tasks"] if t in SEARCH]} for p in plan["predictions"]]
    return Scripted(planning | {"calls": [plan | {"modes": [MODE], "predictions": predictions}]}, patching)


@pytest.mark.slow
def test_a_model_written_round_passes_the_verifier_and_every_gate(tmp_path):
    write_split(Split(suite(SEARCH), suite(VALIDATION), suite(["focus-text-1000"])), tmp_path / "split")
    shutil.copytree(RANKER, tmp_path / "harness", ignore=shutil.ignore_patterns("__pycache__"))
    models = {
        "analyst": Scripted(analyst),
        "clusterer": Scripted(clusterer),
        "engineer": engineer(),
        "validator": Scripted(validator),
    }
    configure(
        tmp_path,
        backbone={"model": "support.recorded.Favourites:round"},
        environment={"kind": "browser", "max_steps": 8},
        search={"repeats": 1, "rounds": 1, "attempts": 1},
        rollouts={"deadline_seconds": 120},
        roles=dict.fromkeys(models, "a:b"),
    )
    settings = tmp_path / "harvest.toml"
    settings.write_text(re.sub(r"options\.trouble.*\n", "", settings.read_text()))

    with session(tmp_path) as opened:
        history = search(opened, open_roles(opened.config, lambda spec, role: models[role], tmp_path))
        findings, modes, gates, rollouts = map(opened.ledger.read, (Finding, Mode, CheckRecord, Rollout))

    (attempt,) = history.attempts
    assert {finding.task_id: finding.dropped for finding in findings} == dict.fromkeys(SEARCH)
    assert {mode.id for mode in modes} == {MODE}
    assert attempt.promoted and attempt.plan.remedy is None, attempt.decision.reason
    assert len({gate.gate for gate in gates}) >= 4 and all(gate.passed for gate in gates)
    assert [verdict.verdict for verdict in attempt.verdicts] == ["supported"] * 3
    assert {(run.harness == attempt.patch.harness, run.score) for run in rollouts} == {(False, 0), (True, 1)}
    assert all('["button", "Submit"' in models["analyst"].heard(number) for number in range(3))
    assert re.search(r"click-checkboxes-large-812133.*in no mode\n", models["engineer"].heard(0))
    assert "at most 8 steps" in models["engineer"].asked[0].system
