"""The staged gate and `try`, on real rollouts."""

import json
import shutil

import pytest

from harvest.campaign import steps
from harvest.campaign.frozen_config import read_config_with_gate
from harvest.campaign.search import search
from harvest.campaign.try_harness import try_harness
from harvest.config import HarnessSettings, RoleSettings
from harvest.errors import InputError
from harvest.roles import open_roles
from harvest.roles.remedies import LIBRARY
from ledger.records import Plan, Rollout
from support.campaigns import harvest, make_campaign, session

pytestmark = pytest.mark.slow

BUILTIN = open_roles(RoleSettings())
STAGED = {"gate": "staged"}


def edited(folder, remedy=None):
    copy = shutil.copytree(folder / "harness", folder / f"edit-{remedy}")
    if remedy:
        LIBRARY[remedy].apply(copy, HarnessSettings())
    return copy


def test_a_staged_campaign_resumes_in_mid_decision_at_no_cost_and_reuses_the_winners_runs(
    tmp_path, monkeypatch
):
    def die(*_):
        raise KeyboardInterrupt

    with session(make_campaign(tmp_path, search=STAGED)) as opened:
        with monkeypatch.context() as patched:
            patched.setattr(steps, "check_record", die)
            with pytest.raises(KeyboardInterrupt):
                search(opened, BUILTIN)
        paid = opened.ledger.count(Rollout)
        history = search(opened, BUILTIN)
        later = opened.ledger.read(Rollout)[paid:]
        confirmed = opened.ledger.query("SELECT DISTINCT harness FROM rollouts WHERE draw LIKE 'confirm-%'")
    ((decision, winner),) = [(a.decision, a.patch.harness) for a in history.attempts]
    assert (decision.decision, decision.stage, len(confirmed.rows)) == ("promote", "confirmation", 2)
    assert decision.low <= decision.estimate == 0.75 and decision.steps_change < 0
    assert len(later) <= 1 and all((r.harness, r.draw) == (winner, "search") for r in later)
    assert [(r.search, r.validation) for r in history.rounds] == [(0.25, 0.25), (1, 1)]


@pytest.mark.heavy
def test_a_winner_is_not_run_again_on_a_task_that_always_passed(tmp_path):
    with session(make_campaign(tmp_path, search=STAGED | {"repeats": 8, "rounds": 1})) as opened:
        winner = search(opened, BUILTIN).incumbent
        evidence = opened.baselines.run(winner, opened.tasks.search, "search", "")
        counts = {task.domain: len(runs) for task, runs in zip(opened.tasks.search, evidence, strict=True)}
        assert 1 <= counts["press"] < counts["switch"] == 8
        assert {
            len(runs)
            for runs in opened.baselines.run(winner, opened.tasks.search, "search", "", in_full=True)
        } == {8}


def test_a_campaign_keeps_the_gate_that_it_began_with(tmp_path):
    with session(make_campaign(tmp_path, search=STAGED), config=read_config_with_gate(tmp_path, "paper")):
        pass
    assert read_config_with_gate(tmp_path).search.gate == "paper"
    assert read_config_with_gate(tmp_path, new=True).search.gate == "staged"
    with (
        pytest.raises(InputError, match="--new"),
        session(tmp_path, config=read_config_with_gate(tmp_path, "staged")),
    ):
        pass


@pytest.mark.heavy
def test_try_gates_an_edit_and_changes_nothing(tmp_path):
    good = edited(make_campaign(tmp_path, search=STAGED), "untried_first")
    finished = harvest(tmp_path, "try", "--harness", good, "--json")
    first = json.loads(finished.stdout)
    assert (finished.returncode, first["decision"]) == (0, "promote")
    with session(tmp_path) as opened:
        assert try_harness(opened, good).decision == "promote"
        assert (opened.ledger.count(Rollout), opened.ledger.count(Plan)) == (first["rollouts"], 0)
        assert opened.history().incumbent == opened.campaign.seed

        with pytest.raises(InputError, match="same as the incumbent"):
            try_harness(opened, idle := edited(tmp_path))
        with pytest.raises(InputError, match="same as the incumbent"):
            try_harness(opened, good, against=good)
        (idle / "notes.py").write_text("# nothing\n")
        assert "No measurable change" in try_harness(opened, idle).reason


@pytest.mark.heavy
def test_try_has_a_budget_of_its_own(tmp_path):
    good = edited(make_campaign(tmp_path, budget={"rollouts": 20}), "untried_first")
    (good / "other.py").write_text("# so that it is no harness that the search has run\n")
    assert json.loads(harvest(tmp_path, "run", "--json").stdout)["stop_reason"] == "budget"
    assert harvest(tmp_path, "try", "--harness", good).returncode == 0


@pytest.mark.heavy
def test_a_confirmation_that_a_cap_cut_short_is_taken_up_by_the_next_campaign(tmp_path):
    make_campaign(tmp_path, search=STAGED, budget={"rollouts": 30})
    assert (
        json.loads(harvest(tmp_path, "run", "--nightly", "--new", "--json").stdout)["stop_reason"] == "budget"
    )
    harvest(tmp_path, "run", "--nightly")
    sql = "SELECT count(DISTINCT campaign) AS campaigns, count(DISTINCT draw) AS draws FROM rollouts"
    counted = harvest(tmp_path, "sql", f"{sql} WHERE draw LIKE 'confirm%'", "--json")
    assert json.loads(counted.stdout) == [{"campaigns": 2, "draws": 1}]


def test_a_cap_on_cost_rejects_a_gain_that_costs_too_much(tmp_path):
    good = edited(make_campaign(tmp_path, search={"repeats": 1, "max_cost_increase": 0.5}), "untried_first")
    source = (good / "agent.py").read_text()
    wordy = "once = Agent.predict\nAgent.predict = lambda s, text, obs: once(s, text + ' ' + WORDS, obs)\n"
    (good / "agent.py").write_text(f"{source}WORDS = ' '.join(f'w{{n}}' for n in range(99))\n{wordy}")
    with session(tmp_path) as opened:
        tried = try_harness(opened, good)
    assert tried.cost_change > 0.5 and (tried.decision, tried.gates[-1].passed) == ("reject", False)
