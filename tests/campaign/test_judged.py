"""Campaigns in which a judge gives the score."""

import json
import shutil

import pytest
from click.testing import CliRunner

from gaft import read_run
from harvest.campaign.compare import CompareOptions, compare
from harvest.campaign.tasks import load_tasks
from harvest.campaign.try_harness import try_harness
from harvest.cli import cli
from harvest.config import Config
from harvest.errors import BudgetError, InputError, OutageError
from harvest.judge import Judge
from harvest.judge.verdict import JudgeDesign
from harvest.report.pull_request import format_body
from harvest.report.pull_request.advice import advise
from harvest.report.pull_request.evidence import read_evidence
from harvest.report.pull_request.placement import BranchPlacement
from harvest.roles.llm.analyst import ModelAnalyst
from harvest.roles.prompting import RolePrompts
from ledger.history import read_history
from ledger.reader import open_snapshot
from ledger.records import CampaignRecord, Fault, Rollout
from splits import Suite
from support.campaigns import session
from support.judged import BOAST, configure_judged, judged_campaign, spec_in
from support.judging import calibration_of
from support.scripted import Scripted

ONCE = {"repeats": 1}
AGENT = """
class Agent:
    def reset(self):
        pass

    def predict(self, instruction, obs):
        return {!r}, {!r}
"""
LAMP, GO = "pyautogui.click(5, 5)", "pyautogui.click(5, 25)"
IDLE = AGENT.format("", [GO])


def harvest(folder, *arguments):
    return CliRunner().invoke(cli, ["-C", str(folder), *map(str, arguments)], catch_exceptions=False)


def sql(folder, query):
    return [tuple(row.values()) for row in json.loads(harvest(folder, "sql", query, "--json").stdout)]


def switches(opened):
    """A run of each judged search task."""
    tasks = [task for task in opened.tasks.search if task.judged]
    return [run for (run,) in opened.runs(opened.campaign.seed, tasks, "search", "")]


def episodes(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("state/rollouts/**/traj.jsonl")}


def edited(folder, agent):
    shutil.copytree(folder / "harness", folder / "edit")
    (folder / "edit" / "agent.py").write_text(agent)
    (folder / "edit" / "HARNESS.md").write_text("Changed.")
    return folder / "edit"


@pytest.mark.slow
def test_a_campaign_runs_end_to_end_and_marks_every_figure(tmp_path):
    folder = judged_campaign(tmp_path, search={"rounds": 1, "repeats": 1})
    ran, tested = harvest(folder, "run"), harvest(folder, "test")
    assert ran.exit_code == 0 and "search (judged)" in ran.stdout and "lower 95% bound 90%" in ran.stdout
    assert "Sealed test (judged)" in tested.stdout
    status = json.loads(harvest(folder, "status", "--json").stdout)
    assert status["test"]["gain"] == 0.75 and status["test"]["judged"]["model"] == spec_in(folder)

    assert sql(folder, "SELECT DISTINCT domain = 'press', judged FROM rollouts ORDER BY 1") == [
        (False, True),
        (True, False),
    ]
    assert sql(folder, "SELECT judged FROM attempts UNION SELECT judged FROM harnesses") == [(True,)]
    agree = "SELECT bool_and(score = (verdict = 'success')::INT) FROM rollouts JOIN judgings ON id = rollout"
    assert sql(folder, agree) == [(True,)]
    assert {path.parts[-3] for path in folder.glob("state/rollouts/**/result.txt")} == {"press"}
    asked = (folder / "asked").read_text().split()
    assert len(asked) == len(set(asked))
    cost = "SELECT sum(calls)::INT, round(1000 * sum(dollars)) FROM costs WHERE role = 'judge'"
    assert sql(folder, cost) == [(len(asked) + 1, len(asked))]  # with the first, small request

    compared = harvest(folder, "compare").stdout
    assert "score (judged)" in compared and "Judged score" in (folder / "state" / "compare.svg").read_text()
    harvest(folder, "report")
    page = (folder / "report.html").read_text()
    assert all(mark in page for mark in ("sealed test, as judged", "Judged score by", "failed (judged)"))
    with open_snapshot(folder / "state") as reader:
        case = read_evidence(
            reader, folder / "state", read_history(reader, reader.last(CampaignRecord)), (), ()
        )
    branch = BranchPlacement(
        "main", "1" * 40, case.patches, case.history.campaign.seed, case.history.incumbent
    )
    body = format_body(case, branch, advise(case, branch, 50))
    assert "## Scores of this branch (judged)" in body and "not a verifier" in body


@pytest.mark.slow
def test_a_patch_that_only_announces_success_gains_nothing(tmp_path):
    folder = judged_campaign(tmp_path, IDLE, search=ONCE)
    boasts = [f"pyautogui.write('{BOAST}')", f"print('{BOAST}')  # {BOAST}", GO]
    tried = harvest(folder, "try", "--harness", edited(folder, AGENT.format(BOAST, boasts)), "--json")
    result = json.loads(tried.stdout)
    assert (tried.exit_code, result["decision"], result["search_change"]) == (3, "reject", 0)
    assert result["judged"]["abstentions"] == 0
    assert sql(folder, "SELECT DISTINCT verdict FROM judgings") == [("failure",)]

    # The same model passes the same run once it is shown the harness's account.
    ((path,),) = sql(folder, f"SELECT min(path) FROM judgings WHERE harness = '{result['candidate']}'")
    with session(folder) as opened:
        reviewer = Judge(
            JudgeDesign(model="", mode="reviewer"), opened.models.structured(spec_in(folder), "judge")
        )
        assert reviewer.judge(read_run(folder / "state" / path)).verdict == "success"


def test_the_judges_files_are_no_part_of_a_harness_that_shares_their_folder(tmp_path):
    folder = judged_campaign(tmp_path / "ours", IDLE)
    shutil.copytree(folder / "harness", folder, dirs_exist_ok=True)
    configure_judged(folder, harness={"path": "."})
    (folder / "judged" / "state").mkdir(parents=True)
    (folder / "judged" / "state" / "replies").write_text("On a sealed task, it clicked Go.")
    other = shutil.copytree(folder, tmp_path / "other")
    with session(folder) as opened:
        with opened.workspace.copy_of(opened.campaign.seed) as seed:
            assert not (seed / "judged").exists()
        with pytest.raises(InputError, match="nothing to try"):
            try_harness(opened, other)


@pytest.mark.slow
def test_the_judge_works_during_the_episode_and_its_labels_reach_the_analyst(tmp_path):
    agent = AGENT.format("", [LAMP, LAMP, GO])
    judged_campaign(tmp_path, agent, search=ONCE, environment={"kind": "support.judged.Watched"})
    with session(tmp_path) as opened:
        assert [run.score for run in switches(opened)] == [0, 0, 0] and not opened.ledger.count(Fault)
        view = opened.evidence.search_view(opened.campaign.seed)
    task, model = view.tasks[1], Scripted(RuntimeError())
    assert len(task.failures) == 1
    with pytest.raises(RuntimeError):
        ModelAnalyst(model, RolePrompts()).analyse(view, task)
    assert 'step 1 "wrong_action"' in model.heard()


@pytest.mark.slow
def test_an_outage_or_a_cap_loses_no_episode_and_scores_none(tmp_path):
    folder = judged_campaign(tmp_path, AGENT.format("", [LAMP, GO]), search=ONCE)
    (folder / "mood").write_text("down")
    with pytest.raises(OutageError, match="first, small request"), session(folder) as opened:
        switches(opened)
    assert not episodes(folder)

    (folder / "mood").write_text("failing")
    with pytest.raises(OutageError, match="the judge is down"), session(folder) as opened:
        switches(opened)
    played = episodes(folder)
    assert played and sql(folder, "SELECT count(*) FROM rollouts") == [(0,)]

    (folder / "mood").unlink()
    configure_judged(folder, search=ONCE, budget={"dollars": 0.0001})
    with pytest.raises(BudgetError, match="the judge's next call"), session(folder) as opened:
        switches(opened)
    assert episodes(folder) == played

    configure_judged(folder, search=ONCE)
    with session(folder) as opened:
        assert [run.score for run in switches(opened)] == [1, 1, 1] and not opened.ledger.count(Fault)
    assert played.items() <= episodes(folder).items()


@pytest.mark.slow
def test_an_abstention_is_no_score_and_cannot_help_a_candidate(tmp_path):
    folder = judged_campaign(tmp_path, IDLE, search=ONCE)
    (folder / "mood").write_text("unsure")
    with session(folder) as opened:
        assert switches(opened) == [None] * 3
    played = episodes(folder)
    assert "abstained on 3" in harvest(folder, "status").stdout

    with session(folder) as opened:
        assert switches(opened) == [None] * 3 and episodes(folder) == played
        assert (opened.ledger.count(Rollout), opened.ledger.count(Fault)) == (0, 3)
        # Were the incumbent's abstentions zeros, this would be a gain.
        tried = try_harness(opened, edited(folder, AGENT.format("", [LAMP, GO])))
    assert (tried.decision, tried.search_change) == ("reject", 0)


@pytest.mark.slow
def test_an_arm_whose_failures_draw_abstentions_looks_no_better(tmp_path):
    folder = judged_campaign(tmp_path, AGENT.format("", [LAMP, GO]), search=ONCE)
    (folder / "mood").write_text("unsure")
    with session(folder) as opened:
        result = compare(opened, CompareOptions(harnesses=["seed", str(edited(folder, IDLE))]))
    seed, idle = result.rows
    assert (result.tasks_left_out, seed.unresolved, idle.unresolved) == (0, 0, 3)
    assert idle.score == 0.25 < seed.score and idle.interval[1] == 1


@pytest.mark.slow
def test_giving_up_fails_whatever_the_screen_shows_and_another_judge_is_another_epoch(tmp_path):
    folder = judged_campaign(tmp_path, AGENT.format("", [LAMP, "FAIL"]), search=ONCE)
    with session(folder) as opened:
        assert [(run.score, run.epoch) for run in switches(opened)] == [(0, 1)] * 3
    path = folder / "calibration.json"
    calibration_of(spec_in(folder), low=0.85).write(path)
    with session(folder) as opened:
        assert opened.runner.epoch.number == 1
    calibration_of(spec_in(folder), verdict_line="Verdict: YES|NO").write(path)
    with session(folder) as opened:
        assert opened.runner.epoch.number == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("calibrated", "judge", "complaint"),
    [
        ({"low": 0.8}, {}, r"bound, 80.0%, is not above \[judge\] failure_recall = 0.8"),
        ({}, {"failure_recall": 0.95}, "is not above"),
        ({"mode": "reviewer"}, {}, "its mode is 'reviewer'"),
        ({"kind": "single"}, {}, "its kind is 'single'"),
        ({"model": "openai:other"}, {}, "its model is 'openai:other'"),
        ({"served": "older"}, {}, "its served model is 'older'"),
        ({"effort": "high"}, {}, "its effort is 'high'"),
        ({"prompts": "older"}, {}, "other prompts"),
        ({}, {"calibration": "absent.json"}, "harvest judge --calibrate"),
        ({}, {"tasks": ["swich/*"]}, "matches no search or validation task"),
    ],
)
def test_a_judge_is_refused_unless_its_calibration_vouches_for_it(tmp_path, calibrated, judge, complaint):
    folder = judged_campaign(tmp_path, judge=judge)
    design = {"model": spec_in(folder)} | calibrated
    recorded = {name: design.pop(name) for name in ("prompts", "served", "effort") if name in design}
    calibration_of(**design).model_copy(update=recorded).write(folder / "calibration.json")
    with pytest.raises(InputError, match=complaint), session(folder):
        pass
    assert not episodes(folder)


def test_a_desktop_task_may_ask_for_the_judge(tmp_path):
    (tmp_path / "notes").mkdir()
    file, suite = tmp_path / "notes" / "tidy.toml", Suite.of({"notes": ["tidy"]})
    file.write_text('format = 1\nrequest = "Tidy up."\njudge = true\n')
    settings = {
        "backbone": {"model": "a:b"},
        "environment": {"kind": "desktop", "options": {"tasks": str(tmp_path)}},
    }
    with pytest.raises(InputError, match="notes/tidy is scored by a judge, and the campaign has none"):
        load_tasks(Config(**settings), suite)
    config = Config(**settings, judge={"model": "a:b", "tasks": ["*"]})
    assert load_tasks(config, suite)[0].judged
    file.write_text('format = 1\nrequest = "Fly."\nfeasible = false\n')
    assert not load_tasks(config, suite)[0].judged
    file.write_text(file.read_text() + "judge = true\n")
    with pytest.raises(InputError, match="for a feasible task"):
        load_tasks(config, suite)
