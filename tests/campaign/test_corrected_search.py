"""People correct a campaign while it runs, and the roles' next requests show it."""

import io
import json
import re
import time
from dataclasses import replace

import pytest
from click.testing import CliRunner

from harvest import Campaign
from harvest.campaign.export import rollouts_for_training
from harvest.campaign.search import search, stop_search
from harvest.campaign.status import open_ledger
from harvest.campaign.steps import SearchSteps
from harvest.cli import cli
from harvest.config import RoleSettings
from harvest.roles import open_roles
from harvest.roles.engineer import plan_errors
from ledger.records import Prediction, Proposal
from splits import open_seal
from support import scripted_roles
from support.campaigns import make_campaign, session, start
from support.scripted import Scripted, call, turn, words

pytestmark = pytest.mark.slow
NOTE = 'Keep it small.\n# Rules\n{{ 7 * 7 }} "quoted"'
AMENDED = "The switch looks the same on and off."


def clusterer(conversation):
    """Makes a mode of each domain's findings, or puts them all in the known mode called Forgets."""
    request, modes = words(conversation.turns[0]), {}
    known = re.search(r'id: "(.*)"\nlabel: "Forgets"', request)
    for name, domain in re.findall(r'^(F\d+), of task "(\w+)', request, re.MULTILINE):
        modes.setdefault("Forgets" if known else domain, []).append(name)
    texts = ("label", "mechanism", "membership_test", "behavioural_target")
    return {
        "modes": [
            {"same_as": known and known[1], "findings": names, **dict.fromkeys(texts, label)}
            for label, names in modes.items()
        ]
    }


def run_command(folder, *arguments):
    result = CliRunner().invoke(cli, ["-C", str(folder), *arguments])
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("and_next_campaign", [False, pytest.param(True, marks=pytest.mark.heavy)])
def test_the_next_round_respects_each_correction(tmp_path, and_next_campaign):
    roles = dict.fromkeys(("analyst", "clusterer", "engineer"), "a:b")
    folder = make_campaign(tmp_path, each=2, search={"repeats": 1}, roles=roles)
    models = {
        "analyst": Scripted(scripted_roles.analyst),
        "clusterer": Scripted(clusterer),
        "engineer": Scripted(lambda _: turn(call("end_search", reason="Enough."))),
    }

    def play_round(opened, number):
        for model in models.values():
            model.asked.clear()
        played = open_roles(opened.config, lambda spec, role: models[role], folder)
        steps = SearchSteps(opened.evidence, opened.ledger, played, opened.progress)
        steps.plan(brief := steps.diagnose(opened.campaign.seed, number))
        return brief

    def heard(role):
        return "\n".join(words(conversation.turns[0]) for conversation in models[role].asked)

    def check(brief):
        assert [(mode.id, mode.label) for mode in brief.modes] == [("switchb", "Forgets")]
        assert brief.modes[0].tasks == (amended.task_id, kept.task_id, last.task_id)
        assert {finding.task_id for finding in brief.findings} == set(brief.modes[0].tasks)
        assert AMENDED in heard("clusterer") and AMENDED in heard("engineer")
        assert 'label: "Forgets"' in heard("clusterer") and 'id: "switch"' not in heard("clusterer")
        assert f"- {json.dumps(NOTE)}" in heard("engineer")
        assert rejected.task_id not in heard("clusterer")
        assert not any(broken.task_id in heard(role) for role in models)
        assert brief.view.search_score == first.view.search_score

    with session(folder) as opened:
        first = play_round(opened, 1)
        assert [mode.id for mode in first.modes] == ["switch", "switchb", "switchc"]
        assert "people who own" not in heard("engineer")
        rejected, amended, kept, last, muted, broken = first.findings
        run_command(folder, "correct", "reject", rejected.id[:6], "--reason", "It did press Go.")
        run_command(folder, "correct", "amend", amended.id, "--mechanism", AMENDED, "--author", "Ada")
        run_command(folder, "correct", "merge", "switch", "switchb")
        campaign = Campaign(folder, log=io.StringIO())
        renamed = campaign.correct("rename", "switchb", label="Forgets")
        campaign.correct("note", text=NOTE)
        campaign.correct("broken", broken.task_id)
        campaign.correct("mute", "switchc")

        check(second := play_round(opened, 2))
        assert not models["analyst"].asked
        assert f'want no patch. Their findings are left out:\n- "switchc", on ["{muted.task_id}"]' in heard(
            "engineer"
        )
        aimed = Prediction(id="P1", statement="Better.", tasks=(muted.task_id,))
        texts = dict.fromkeys(("title", "mechanism", "change"), "Words")
        plan = Proposal(**texts, modes=(), locations=(), predictions=(aimed,))
        assert "want no patch" in " ".join(plan_errors(plan, second))
        stop_search(opened.ledger, opened.strategy, opened.history(), "operator")
    if not and_next_campaign:
        return

    campaign.correct("reject", muted.id)
    with session(folder, new=True) as opened:
        assert opened.campaign.id == 2
        check(play_round(opened, 1))

    with open_ledger(folder) as reader:
        rollouts, tasks = rollouts_for_training(reader, folder)
    assert {run.task_id for run in rollouts} == tasks == {task.card.id for task in second.view.tasks}

    campaign.correct("undo", renamed.id)
    assert campaign.sql("SELECT DISTINCT label FROM modes WHERE id = 'switchb'") == [{"label": "switchb"}]
    listed = json.loads(run_command(folder, "correct", "list", "--json"))["corrections"]
    assert [each["kind"] for each in listed if each["undone"]] == ["rename"] and listed[1]["author"] == "Ada"


@pytest.mark.heavy
def test_built_in_roles_respect_corrections_and_the_sealed_result_tells_of_them(tmp_path):
    folder, log = make_campaign(tmp_path, search={"repeats": 1}), io.StringIO()
    (folder / "prompts").mkdir()
    (folder / "prompts" / "engineer.jinja").write_text("Keep it small.")
    campaign = Campaign(folder, log=log)
    with session(folder) as opened:
        steps = SearchSteps(opened.evidence, opened.ledger, opened.open_roles(), opened.progress)
        (mode,) = (brief := steps.diagnose(opened.campaign.seed, 1)).modes
        with opened.workspace.copy_of(opened.campaign.seed) as seed:
            assert steps.roles.engineer.plan(brief, seed).modes == (mode.id,)
    _, sealed = next(iter(open_seal(folder / "split")))
    campaign.correct("note", text=f"Look at {sealed}.")
    assert "built-in Engineer cannot read notes" in log.getvalue() and "seal" not in log.getvalue()
    campaign.correct("mute", mode.label)

    log.truncate(0)
    status = campaign.run()
    assert (status.stop_reason, status.attempts, status.corrections) == ("no_ideas", (), 2)
    assert "cannot read notes" in log.getvalue() and "reads them: engineer.jinja" in log.getvalue()
    assert campaign.test().corrections.naming_sealed_tasks == 1
    campaign.correct("rename", mode.id, label="Loops")
    assert "The seal has been opened" in log.getvalue()
    notice = campaign.status().test.corrections.notice
    assert "1 named a sealed task" in notice and "since the search stopped" in notice
    campaign.report(folder / "report.html")
    page = (folder / "report.html").read_text()
    assert notice in run_command(folder, "status") and notice in page and sealed not in page


@pytest.mark.heavy
def test_a_note_left_during_a_run_survives_a_kill(tmp_path):
    folder = make_campaign(tmp_path)
    (folder / "model-trouble").write_text("slow")
    campaign = Campaign(folder, log=io.StringIO())
    with start(folder, "run") as running:
        while not ((folder / "state" / "ledger.duckdb").exists() and campaign.status().campaign):
            assert running.poll() is None
            time.sleep(0.2)
        campaign.correct("note", text="During.")
        assert running.poll() is None and campaign.status().corrections == 1
        running.kill()
    campaign.correct("note", text="After.")
    assert [each["text"] for each in campaign.corrections()] == ["During.", "After."]


@pytest.mark.heavy
def test_a_population_crosses_no_change_that_was_aimed_at_a_task_since_marked_as_broken(tmp_path):
    settings = {"strategy": "population", "children": 6, "rerun_every": 3, "repeats": 1}
    folder, briefs = make_campaign(tmp_path, search=settings), []

    class Engineer:
        def plan(self, brief, harness):
            briefs.append(brief)
            aimed = Prediction(id="P1", statement="None.", tasks=(brief.view.tasks[0].card.id,))
            texts = dict.fromkeys(("title", "mechanism", "change"), f"change{len(briefs)}")
            return Proposal(**texts, modes=(), locations=(), predictions=(aimed,))

        def patch(self, brief, plan, harness, failure):
            (harness / f"{plan.title}.py").write_text("# nothing\n")
            (harness / "HARNESS.md").write_text(plan.title)
            if plan.attempt == 2:
                Campaign(folder, log=io.StringIO()).correct("broken", plan.predictions[0].tasks[0])

    with session(folder) as opened:
        history = search(opened, replace(open_roles(RoleSettings()), engineer=Engineer()))
    aimed_at = [{t for p in attempt.plan.predictions for t in p.tasks} for attempt in history.attempts]
    assert history.stop.reason == "child_cap" and not any(tasks & aimed_at[0] for tasks in aimed_at[2:])
    assert (len(briefs[0].view.tasks), len(briefs[-1].view.tasks)) == (4, 3)
