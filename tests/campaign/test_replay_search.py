"""The default gate in `run`, `try` and population search, on real rollouts."""

import shutil

import pytest

from harvest import Campaign
from harvest.campaign import steps
from harvest.campaign.clean import clean_campaign
from harvest.campaign.estimate import estimate_cost, estimate_text
from harvest.campaign.search import search
from harvest.config import HarnessSettings, RoleSettings
from harvest.roles import open_roles
from harvest.roles.remedies import LIBRARY
from harvest.rollout.replay.transcript import TRANSCRIPT
from ledger.judgings import VerdictRecord
from ledger.records import Rollout
from ledger.replays import count_live, runs_for_means
from support.campaigns import make_campaign, session
from support.judged import judged_campaign

pytestmark = pytest.mark.slow

BUILTIN = open_roles(RoleSettings())
REPLAY = {"gate": "replay"}
BASELINE = 4 * 2 + 4


def edited(folder, code="UNUSED = 1\n"):
    agent = shutil.copytree(folder / "harness", folder / "edit", dirs_exist_ok=True) / "agent.py"
    agent.write_text(agent.read_text() + code)
    return agent.parent


def test_a_campaign_plays_only_what_changes_resumes_at_no_cost_and_says_what_it_saved(tmp_path, monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    with session(make_campaign(tmp_path, search=REPLAY)) as opened:
        with monkeypatch.context() as patched:
            patched.setattr(steps, "check_record", die)
            with pytest.raises(KeyboardInterrupt):
                search(opened, BUILTIN)
        paid = opened.ledger.count(Rollout)
        history = search(opened, BUILTIN)
        runs = opened.ledger.read(Rollout)
    (decision,) = [attempt.decision for attempt in history.attempts]
    assert (decision.decision, decision.stage, decision.estimate) == ("promote", "confirmation", 0.75)
    assert [(each.search, each.validation) for each in history.rounds] == [(0.25, 0.25), (1, 1)]
    assert len(runs) == paid and len(runs_for_means(runs)) == 2 * BASELINE
    assert {run.live for run in runs if run.source and run.domain == "press"} == {False}

    status = (campaign := Campaign(tmp_path)).status()
    assert (status.rollouts - status.live_rollouts, status.spending.saved.rollouts) == (3, 3)
    estimate = estimate_cost(tmp_path)
    assert estimate.attempt_rollouts == status.live_rollouts - BASELINE
    assert "Saved by replay: 3 episodes" in estimate_text(estimate)
    campaign.test()
    assert campaign.sql("SELECT DISTINCT live, source FROM rollouts WHERE split = 'test'") == [
        {"live": True, "source": None}
    ]

    # A promoted harness's replayed runs can be replayed in turn, also after `clean`.
    clean_campaign(tmp_path, dry_run=False)
    LIBRARY[history.attempts[0].plan.remedy].apply(edit := edited(tmp_path), HarnessSettings())
    tried = campaign.try_harness(edit)
    assert (tried.decision, tried.live_rollouts, tried.unchanged) == ("reject", 0, BASELINE)


def test_try_takes_an_edit_with_no_card_and_plays_nothing_for_one_that_changes_nothing(tmp_path):
    campaign = Campaign(make_campaign(tmp_path, search=REPLAY))
    first = campaign.try_harness(edited(tmp_path))
    assert (first.decision, first.live_rollouts, first.unchanged) == ("reject", BASELINE, BASELINE)
    (tmp_path / "trouble").write_text("reset")
    second = campaign.try_harness(edited(tmp_path, "OTHER = 2\n"))
    assert (second.decision, second.live_rollouts, second.estimate) == ("reject", 0, 0)

    # As with the runs of the first release.
    (tmp_path / "trouble").unlink()
    for transcript in tmp_path.glob(f"state/rollouts/**/{TRANSCRIPT}"):
        transcript.unlink()
    LIBRARY["untried_first"].apply(edit := edited(tmp_path), HarnessSettings())
    third = campaign.try_harness(edit)
    assert third.decision == "promote" and "no transcript" in third.reason
    assert third.unchanged <= 4  # only the validation runs that it played for itself


@pytest.mark.heavy
def test_fewer_steps_at_the_same_score_pass_only_if_they_are_the_objective(tmp_path):
    agent = """
        class Agent:
            def reset(self):
                pass

            def predict(self, instruction, obs):
                return "", ["WAIT"] * WAITS + ["pyautogui.click(5, 25)"]

        WAITS = 2
    """
    settings = REPLAY | {"objective": "steps", "margin": 0.2}
    tried = Campaign(make_campaign(tmp_path, agent, search=settings)).try_harness(
        edited(tmp_path, "WAITS = 0\n")
    )
    assert (tried.decision, tried.estimate) == ("promote", 0) and tried.steps_change == pytest.approx(-2 / 3)
    lost = Campaign(tmp_path).try_harness(edited(tmp_path, "Agent.predict = lambda *_: ('', ['DONE'])\n"))
    assert lost.decision == "reject" and lost.steps_change < 0


def test_population_search_gates_each_child_and_diagnoses_it_from_the_trials_runs(tmp_path):
    settings = REPLAY | {"strategy": "population", "children": 2, "rerun_every": 0}
    with session(make_campaign(tmp_path, search=settings)) as opened:
        history = search(opened, BUILTIN)
        best = next(attempt for attempt in history.attempts if attempt.promoted)
        assert (history.incumbent, best.decision.stage) == (best.patch.harness, "confirmation")
        paid = count_live(opened.ledger, opened.campaign.id)
        assert opened.evidence.search_view(history.incumbent).search_score == 1
        assert count_live(opened.ledger, opened.campaign.id) == paid


def test_an_unchanged_run_keeps_its_judges_verdict(tmp_path):
    judged_campaign(tmp_path, search=REPLAY | {"repeats": 1})
    tried = Campaign(tmp_path).try_harness(edited(tmp_path))
    assert (tried.unchanged, tried.estimate) == (8, 0)
    with session(tmp_path) as opened:
        runs = {run.id: run for run in opened.ledger.read(Rollout)}
        verdicts = {each.rollout: each.reason for each in opened.ledger.read(VerdictRecord)}
    copies = [run for run in runs.values() if run.source and run.judge]
    assert copies and all(verdicts[run.id] == verdicts[run.source] for run in copies)
    assert all((run.score, run.judge) == (runs[run.source].score, runs[run.source].judge) for run in copies)
