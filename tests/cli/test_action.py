"""The Action's own steps, run as a runner would run them, and its lint."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from ledger.reader import open_snapshot
from ledger.records import CampaignRecord, Correction, Plan, Rollout, SealOpening, Stop
from support.campaigns import TESTS, configure, harvest, make_campaign
from support.github import commit, git, publish, serve_github

ROOT = TESTS.parent
BUDGET = {"rollouts": 500}


@pytest.fixture
def step(tmp_path):
    programs = tmp_path / "harvest-venv" / "bin"
    programs.mkdir(parents=True)
    for name, words in {"python": "", "harvest": "-m harvest"}.items():
        (programs / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {words} "$@"\n')
        (programs / name).chmod(0o755)

    def run(name, code=0, **inputs):
        summary, outputs = tmp_path / "summary", tmp_path / "outputs"
        for file in (summary, outputs):
            file.write_text("")
        variables = {
            "PYTHONPATH": os.pathsep.join([str(ROOT), str(TESTS)]),
            "RUNNER_TEMP": tmp_path,
            "GITHUB_STEP_SUMMARY": summary,
            "GITHUB_OUTPUT": outputs,
            "GITHUB_SERVER_URL": "http://127.0.0.1",
            "GITHUB_REF_NAME": "main",
            "FOLDER": tmp_path / "checkout",
            "MINUTES": 5,
            "FRESH": "false",
            "BRANCH": "harvest/patches",
            "MAX_LOOKS": 50,
        }
        environment = os.environ | {key: str(value) for key, value in (variables | inputs).items()}
        done = subprocess.run(
            [ROOT / "scripts" / "action", name], env=environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == code, done.stdout + done.stderr
        return summary.read_text() + outputs.read_text()

    return run


def read(folder, kind):
    with open_snapshot(folder / "state") as reader:
        return reader.read(kind)


@pytest.mark.slow
@pytest.mark.heavy
def test_two_nights_with_a_merge_between(step, tmp_path):
    checkout, remote = make_campaign(tmp_path / "checkout", budget=BUDGET), tmp_path / "remote.git"
    shutil.rmtree(checkout / "split" / "sealed")
    publish(checkout, remote)
    assert "the cache was lost" in step("nightly", code=1) and not (checkout / "state").exists()
    with serve_github(remote) as github:
        said = step("nightly", FRESH="true")
        assert "began a new ledger" in said and "ledger=true" in said
        said = step("propose", **github.variables, MAX_LOOKS=1)
        assert f"url={github.url}/1" in said and "fresh tasks" in said
        paid = len(read(checkout, Rollout))

        git(checkout, "merge", "--squash", "harvest/patches")
        commit(checkout, "Take the patch")
        assert "Campaign 2" in step("nightly")
        assert "already has" in step("propose", **github.variables)
    assert read(checkout, CampaignRecord)[1].seed == read(checkout, Stop)[0].selected
    assert len(read(checkout, Rollout)) == paid and not read(checkout, SealOpening)


@pytest.mark.slow
@pytest.mark.heavy
def test_a_dropped_patch_is_not_tried_again_on_the_next_night(step, tmp_path):
    checkout, remote = make_campaign(tmp_path / "checkout", budget=BUDGET), tmp_path / "remote.git"
    publish(checkout, remote)
    with serve_github(remote) as github:
        step("nightly", FRESH="true")
        step("propose", **github.variables)
        assert "ledger=true" in step("nightly", DROP="1,", REASON="--it's $(bold)", GITHUB_ACTOR="ada")
        assert "Closed" in step("propose", **github.variables) and len(read(checkout, CampaignRecord)) == 1
        step("review", **github.variables)
        step("nightly")
    assert [(each.author, each.text) for each in read(checkout, Correction)] == [("ada", "--it's $(bold)")]
    dropped, *others = read(checkout, Plan)
    assert len(read(checkout, CampaignRecord)) == 2 and dropped.remedy not in [each.remedy for each in others]


def test_the_state_is_saved_after_the_reviews_are_recorded():
    action = (ROOT / "action.yml").read_text()
    places = [action.index(step) for step in ('action" review', "id: work", "id: propose", "cache/save")]
    assert places == sorted(places)


@pytest.mark.slow
@pytest.mark.heavy
def test_a_night_cut_short_is_resumed_and_one_at_its_cap_is_not(step, tmp_path):
    checkout = make_campaign(tmp_path / "checkout", budget=BUDGET)
    (checkout / "trouble").write_text("reset")
    assert "harvest run failed" in step("nightly", code=1, FRESH="true")
    (checkout / "trouble").unlink()
    assert "The next night resumes" in step("nightly", MINUTES=0.001)
    configure(checkout, budget={"rollouts": 0})
    step("nightly")
    assert [(stop.campaign, stop.reason) for stop in read(checkout, Stop)] == [(1, "budget")]
    assert "Campaign 2" in step("nightly")


@pytest.mark.slow
def test_an_unattended_run_needs_a_cap_and_its_ledger(tmp_path):
    answer = harvest(make_campaign(tmp_path), "run", "--nightly", "--new")
    assert answer.returncode == 2 and "[budget]" in answer.stderr
    configure(tmp_path, budget=BUDGET)
    answer = harvest(tmp_path, "run", "--nightly")
    assert answer.returncode == 1 and "the cache was lost" in answer.stderr


@pytest.mark.slow
def test_an_edit_that_gains_nothing_fails_the_check(step, tmp_path):
    base = make_campaign(tmp_path / "checkout") / "harness"
    edited = shutil.copytree(base, tmp_path / "edited")
    assert "unchanged" in step("try", HARNESS=edited, AGAINST=base)
    for name in ("agent.py", "HARNESS.md"):
        (edited / name).write_text((edited / name).read_text() + "# A remark.\n")
    assert "did not pass the gate" in step("try", code=1, HARNESS=edited, AGAINST=base)


@pytest.mark.parametrize(
    ("runner", "extras"),
    [("github-hosted", "browser, local"), ("github-hosted", "desktop"), ("self-hosted", "desktop,local")],
)
def test_the_install_is_pinned_and_fits_the_extras(step, tmp_path, runner, extras):
    programs, log, exported = tmp_path / "harvest-venv/bin", tmp_path / "log", tmp_path / "exported"
    for name in ("system-python", "sudo", "pip", "uv", *["playwright"] * ("browser" in extras)):
        (programs / name).write_text(f'#!/bin/sh\necho {name} "$@" >>"{log}"\n')
        (programs / name).chmod(0o755)
    exported.touch()
    variables = {
        "PATH": f"{programs}:{os.environ['PATH']}",
        "PYTHON": "system-python",
        "HARVEST_CHROMIUM": "",
    }
    step(
        "install",
        **variables,
        EXTRAS=extras,
        RUNNER_ENVIRONMENT=runner,
        GITHUB_ACTION_PATH=ROOT,
        GITHUB_ENV=exported,
    )
    ran, hosted = log.read_text(), runner == "github-hosted"
    assert f"pip install --quiet --constraint {ROOT}/constraints.txt {ROOT}[{extras}]" in ran
    assert ("sudo" in ran, "bubblewrap" in ran) == (hosted, hosted)
    applications = set((ROOT / "harvest/envs/desktop/packages.txt").read_text().split())
    assert applications.issubset(ran.split()) == (hosted and "desktop" in extras)
    assert ("--torch-backend" in ran.partition(f"[{extras}]")[0]) == (hosted and "local" in extras)
    assert bool(re.fullmatch(r"HARVEST_CHROMIUM=/.*/chromium-\d+/.*\n", exported.read_text())) == (
        "browser" in extras
    )
    assert re.search(r"(?m)^playwright==", (ROOT / "constraints.txt").read_text())


@pytest.mark.parametrize("name", ["nightly", "try"])
def test_a_workflow_can_check_out_a_private_copy_of_harvest(name):
    steps = (ROOT / f"examples/workflows/harvest-{name}.yml").read_text().split("- uses:")
    (checkout,) = (text for text in steps if "repository: " in text)
    secret = re.search(r"token: \$\{\{ secrets\.(\w+)", checkout)[1]
    assert secret in (ROOT / "docs/pull-requests.md").read_text()


@pytest.mark.parametrize("event", ["pull_request", "pull_request_target"])
def test_a_forks_pull_request_is_refused(step, event):
    inputs = {"COMMAND": "try", "GITHUB_EVENT_NAME": event, "GITHUB_REPOSITORY": "acme/agent"}
    assert step("check", **inputs, HEAD_REPOSITORY="acme/agent") == ""
    assert "fork" in step("check", code=1, **inputs, HEAD_REPOSITORY="someone/agent")
    assert "minutes" in step("check", code=1, **inputs, HEAD_REPOSITORY="acme/agent", MINUTES=0)


@pytest.mark.skipif(
    not (shutil.which("actionlint") and shutil.which("shellcheck")), reason="needs both on PATH"
)
def test_the_action_and_the_workflows_pass_actionlint(tmp_path):
    git(tmp_path, "init")
    workflows = shutil.copytree(ROOT / "examples" / "workflows", tmp_path / ".github" / "workflows")
    (tmp_path / ".harvest").mkdir()
    action = Path(shutil.copy(ROOT / "action.yml", tmp_path / ".harvest")).read_text()
    # actionlint does not look into a composite action's steps, so they are also given as a workflow's.
    inputs = action.partition("inputs:\n")[2].partition("outputs:\n")[0].splitlines()
    declared = {line.strip(" :"): {"type": "string"} for line in inputs if line.endswith(":")}
    (workflows / "steps.yml").write_text(
        f"on: {json.dumps({'workflow_call': {'inputs': declared}})}\n"
        "jobs:\n  steps:\n    runs-on: ubuntu-24.04\n    steps:\n"
        + textwrap.indent(action.partition("  steps:\n")[2], "  ")
    )
    for command in (["actionlint"], ["shellcheck", ROOT / "scripts" / "action"]):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
