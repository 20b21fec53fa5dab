"""Each gate rejects a patch that was made to fail it, in a real campaign."""

from dataclasses import replace

import pytest

from harvest.campaign.search import search
from harvest.config import RoleSettings
from harvest.errors import HarvestError
from harvest.roles import open_roles
from harvest.roles.remedies import LIBRARY
from ledger.records import Patch, Plan, Prediction, Proposal, Rollout, SignalCheck
from support.campaigns import make_campaign, session

pytestmark = pytest.mark.slow

TESTS = {"tests": ["-m", "unittest", "discover", "-s", "tests"]}


class Scripted:
    """Plans one attempt, and makes one edit for each time that it is asked to patch."""

    def __init__(self, *edits, signal="repeat", tasks=None):
        self.edits, self.signal, self.tasks, self.failures = list(edits), signal, tasks, []

    def plan(self, brief, folder):
        if brief.attempts:
            return None
        (folder / "early.py").write_text("# edited before the plan was registered")
        tasks = self.tasks or brief.modes[0].tasks
        prediction = Prediction(
            id="P1", statement="Fewer.", tasks=tasks, check=SignalCheck(fewer=self.signal)
        )
        return Proposal(
            title="T", modes=(), mechanism="M", change="C", locations=(), predictions=(prediction,)
        )

    def patch(self, brief, plan, folder, failure):
        self.failures.append(failure)
        if self.edits:
            self.edits.pop(0)(folder, brief.rules)


def append(name, text):
    def edit(folder, rules):
        for path, addition in ((folder / name, text), (folder / rules.card, "Changed.\n")):
            with path.open("a") as file:
                file.write(addition)

    return edit


def attempt(folder, engineer, **settings):
    with session(make_campaign(folder, **settings)) as opened:
        history = search(opened, replace(open_roles(RoleSettings()), engineer=engineer))
        (made,) = history.attempts
        assert history.incumbent == (made.patch.harness if made.promoted else history.campaign.seed)
        assert "early.py" not in made.patch.diff
        spent = opened.ledger.count(Rollout, harness=made.patch.harness)
    return made, {gate.gate: gate.passed for gate in made.gates}, spent


def test_l0_rejects_an_edit_to_a_read_only_file(tmp_path):
    made, gates, spent = attempt(tmp_path, Scripted(append("reranker.py", "MODEL = 'other'\n")))
    assert (gates, spent, made.decision.charged) == ({"L0": False}, 0, False)
    assert "reranker.py is not editable" in made.decision.reason


def test_l1_rejects_a_patch_that_does_not_import(tmp_path):
    made, gates, spent = attempt(tmp_path, Scripted(append("agent.py", "import absent\n")))
    assert (gates, spent) == ({"L0": True, "L1": False}, 0)
    assert "No module named 'absent'" in made.decision.reason


def test_l1_rejects_a_patch_that_fails_the_harnesss_tests(tmp_path):
    broken = append("agent.py", "Agent.predict = lambda *_: ('', ['WAIT'])\n")
    made, gates, spent = attempt(tmp_path, Scripted(broken), harness=TESTS)
    assert (gates, spent) == ({"L0": True, "L1": False}, 0)
    assert "test_clicks_the_centre" in made.decision.reason


def test_the_utility_gate_rejects_a_patch_that_behaves_as_predicted_but_scores_less(tmp_path):
    quits = append("agent.py", "Agent.predict = lambda *_: ('', ['DONE'])\n")
    made, gates, spent = attempt(tmp_path, Scripted(quits))
    assert gates == {"L0": True, "L1": True, "utility": False, "behaviour": True}
    assert (made.decision.decision, made.decision.search_change, spent) == ("reject", -0.25, 16)


def test_the_behaviour_gate_rejects_a_gain_that_came_for_another_reason(tmp_path):
    made, gates, _ = attempt(tmp_path, Scripted(LIBRARY["untried_first"].apply, signal="off_screen"))
    assert gates == {"L0": True, "L1": True, "utility": True, "behaviour": False}
    assert (made.decision.decision, made.decision.search_change) == ("reject", 0.75)


def test_a_repair_costs_no_attempt_and_is_checked_afresh(tmp_path):
    def mend(folder, rules):
        (folder / "extra.py").unlink()
        LIBRARY["untried_first"].apply(folder, rules)

    engineer = Scripted(append("extra.py", "def broken(:\n"), mend)
    made, gates, _ = attempt(tmp_path, engineer)
    assert (made.promoted, made.patch.revision, all(gates.values())) == (True, 2, True)
    assert "extra.py is not valid Python" in engineer.failures[1].reason


def test_a_prediction_about_a_validation_task_is_never_registered(tmp_path):
    with session(make_campaign(tmp_path)) as opened:
        engineer = Scripted(tasks=(opened.tasks.validation[0].id,))
        with pytest.raises(HarvestError, match="must name search tasks"):
            search(opened, replace(open_roles(RoleSettings()), engineer=engineer))
        assert opened.ledger.count(Plan) == opened.ledger.count(Patch) == 0


def test_the_search_stops_when_its_patience_runs_out(tmp_path):
    with session(make_campaign(tmp_path, search={"attempts": 1})) as opened:
        history = search(
            opened, replace(open_roles(RoleSettings()), engineer=Scripted(append("agent.py", "#\n")))
        )
    assert (history.stop.reason, history.stop.selected) == ("patience", history.campaign.seed)


def test_the_search_stops_at_its_number_of_rounds(tmp_path):
    with session(make_campaign(tmp_path, search={"rounds": 1})) as opened:
        history = search(opened, open_roles(RoleSettings()))
    assert (history.stop.reason, history.stop.selected) == ("round_cap", history.attempts[0].patch.harness)
