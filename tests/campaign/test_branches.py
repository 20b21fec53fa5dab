"""Interventions and milestones, which both continue a stored run from a step."""

import itertools
import math
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from gaft import read_run
from harvest import Campaign
from harvest.campaign import interventions
from harvest.campaign.evidence import Evidence
from harvest.campaign.export import export_runs
from harvest.campaign.milestones import write_procedure
from harvest.campaign.steps import SearchSteps
from harvest.config import Config, RoleSettings
from harvest.config.impact import config_hash
from harvest.errors import BudgetError
from harvest.roles import open_roles
from harvest.roles.analyst import BuiltinAnalyst
from harvest.rollout.replay.transcript import TRANSCRIPT
from ledger.branches import Intervention, MilestoneSearch, solved_by_milestones
from ledger.records import BranchRollout, Finding, Mode, Rollout
from ledger.replays import FailedRestore
from ledger.rescues import rank_by_rescues
from support.campaigns import session
from support.corridor import RIGHT, corridor_campaign

ONLY_INTERVENTIONS = {"repeats": 1, "interventions": 3, "milestone_attempts": 0}


class Correcting(BuiltinAnalyst):
    """Blames each run's last step, with the correction given for its domain. It keeps what it is shown."""

    def __init__(self, **corrections):
        self.corrections, self.shown = corrections, []

    def analyse(self, view, task):
        self.shown.append(task)
        correction = self.corrections.get(task.card.domain)
        return [each.model_copy(update={"correction": correction}) for each in super().analyse(view, task)]


def diagnose(opened, analyst, round=1):
    roles = replace(open_roles(RoleSettings()), analyst=analyst)
    steps = SearchSteps(opened.evidence, opened.ledger, roles, opened.progress)
    return steps.diagnose(opened.campaign.seed, round)


@pytest.mark.slow
def test_only_a_correction_that_rescues_the_run_is_confirmed_and_no_branch_is_a_score(tmp_path):
    analyst = Correcting(press=RIGHT, switch="pyautogui.click(50, 35)", switchb=f"{RIGHT}; " * 4)
    corridor_campaign(tmp_path, [1, 0, 1], search=ONLY_INTERVENTIONS, budget={"rollouts": 12})
    with session(tmp_path) as opened, pytest.raises(BudgetError):
        diagnose(opened, analyst)
    (tmp_path / "harvest.toml").write_text((tmp_path / "harvest.toml").read_text().replace("= 12", "= 99"))
    with session(tmp_path) as opened:
        brief = diagnose(opened, analyst)
        again = diagnose(opened, analyst, round=2)
        ordinary, branches = opened.ledger.read(Rollout), opened.ledger.read(BranchRollout)
        watched = opened.runner._monitor._log.runs()
    tests = {f.domain: brief.interventions.get(f.id) for f in brief.findings}
    assert (
        str(tests["press"])
        == "The correction is confirmed: 5 of 5 continuations passed with it, and 0 of 4 without it."
    )
    assert str(tests["switch"]) == "The correction is not confirmed: 0 of 2 continuations passed with it."
    assert tests["switchb"] is None, "a correction of many actions could do the task by itself"
    assert [test.reused for test in again.interventions.values()] == [True, True]
    assert (len(branches), len(ordinary), len(watched), brief.view.search_score) == (11, 8, 8, 0)
    assert all(run.path.startswith("rollouts/branches/") for run in branches)

    status = (campaign := Campaign(tmp_path)).status()
    assert (status.rollouts, status.live_rollouts, status.branches.findings_confirmed) == (8, 19, 1)
    assert campaign.sql("SELECT max(score) AS best FROM rollouts") == [{"best": 0}]
    confirmed = campaign.sql(
        "SELECT step, correction FROM interventions WHERE verdict = 'confirmed' AND round = 1"
    )
    assert confirmed == [{"step": 2, "correction": RIGHT}]


@pytest.mark.heavy
def test_a_run_that_cannot_be_restored_leaves_its_finding_untested(tmp_path):
    with session(corridor_campaign(tmp_path, [1, 0, 1], search=ONLY_INTERVENTIONS)) as opened:
        (press,), *_ = opened.baselines.run_both_splits(opened.campaign.seed)[0]
        (tmp_path / "state" / press.path / TRANSCRIPT).unlink()
        (tmp_path / "trouble").touch()
        brief = diagnose(opened, Correcting(press=RIGHT, switch=RIGHT))
        assert not opened.ledger.count(BranchRollout)
    no_transcript, changed = sorted(brief.interventions.values(), key=lambda test: test.task_id)
    assert {no_transcript.verdict, changed.verdict} == {"untested"}
    assert "no transcript" in no_transcript.reason and "the screenshot differed" in changed.reason


def test_a_correction_that_makes_no_difference_is_confirmed_at_most_11_times_in_1024(monkeypatch):
    monkeypatch.setattr(interventions, "read_transcript", lambda _: None)
    texts = dict.fromkeys(("id", "harness", "task_id"), "x")
    finding = Finding.model_construct(**texts, campaign=1, round=1, step=1, correction=RIGHT)
    source, runner = SimpleNamespace(**texts, path=""), SimpleNamespace(store=SimpleNamespace(state=Path()))

    def verdict(scores):
        series = interventions._test(finding, "x", source, None, runner)
        next(series)
        try:
            for score in scores:
                series.send(SimpleNamespace(score=score))
        except StopIteration as end:
            return end.value.verdict

    confirming = [scores for scores in itertools.product((0, 1), repeat=10) if verdict(scores) == "confirmed"]

    def chance(rate):
        return sum(math.prod(rate if score else 1 - rate for score in scores) for scores in confirming)

    assert max(chance(rate / 20) for rate in range(21)) == pytest.approx(11 / 1024)


def test_a_small_mode_that_is_confirmed_outranks_a_large_one_that_is_not():
    large, small = (Mode.model_construct(id=ids, findings=tuple(ids)) for ids in ("abcdef", "xyz"))

    def tests(**verdicts):
        return {
            name: Intervention.model_construct(subject=name, verdict=each) for name, each in verdicts.items()
        }

    assert rank_by_rescues([large, small], tests(a="unconfirmed", x="confirmed")) == [small, large]
    assert rank_by_rescues([large, small], tests(a="confirmed", x="confirmed")) == [large, small]
    assert rank_by_rescues([small, large], tests(a="untested")) == [small, large]


def test_interventions_are_on_for_a_model_and_their_settings_lose_no_stored_rollout():
    def config(**tables):
        return Config.model_validate({"backbone": {"model": "openai:a"}, **tables})

    asked = config(search={"interventions": 2, "milestone_attempts": 1})
    assert [each.interventions for each in (config(), config(roles={"analyst": "openai:a"}), asked)] == [
        0,
        6,
        2,
    ]
    assert config_hash(asked) == config_hash(config())


@pytest.mark.slow
def test_milestones_solve_a_long_task_and_leave_a_procedure_evidence_and_training_data(tmp_path, monkeypatch):
    corridor_campaign(tmp_path, [1] + [0.7] * 7, search={"repeats": 1, "milestone_attempts": 40})
    with session(tmp_path) as opened:
        view = opened.evidence.search_view(opened.campaign.seed)
        first = next(task for task in view.tasks if task.failures)
        monkeypatch.setattr(Evidence, "search_view", lambda *_: replace(view, tasks=(first,)))
        (tmp_path / "trouble").touch()  # the screens no longer come back, but the stages do
        brief = diagnose(opened, analyst := Correcting())
        assert not opened.ledger.count(FailedRestore)
        (search,), (solved,) = opened.ledger.read(MilestoneSearch), solved_by_milestones(opened.ledger)
    assert (search.solved_by, search.reached, search.validated) == (solved.id, 7, True)
    assert search.restored_steps > 0 and search.procedure.splitlines()[-1] == '8. click the button "Right"'
    run = read_run(tmp_path / "state" / solved.path)
    assert (run.instruction, len(run.steps)) == (f"Get out of {solved.task_id}.", 8)
    assert analyst.shown[0].rollouts[-1] == brief.findings[0].reference == solved.id
    assert brief.view.tasks == (first,), "the Engineer's scores are the baseline's"

    detour = replace(run, steps=(*run.steps[:3], *run.steps[1:]))
    assert write_procedure(detour, ()) == search.procedure != write_procedure(detour, (2,))
    export_runs(tmp_path, tmp_path / "data", screens=1, judged=False)
    assert solved.id in (tmp_path / "data" / "train.jsonl").read_text()
