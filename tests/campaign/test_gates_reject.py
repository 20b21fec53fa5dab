"""Each gate rejects a patch that was made to fail it, in a real campaign."""

from dataclasses import replace

import pytest

from harvest import Campaign
from harvest.campaign.search import search
from harvest.config import RoleSettings
from harvest.errors import HarvestError
from harvest.roles import open_roles
from harvest.roles.remedies import LIBRARY
from ledger.records import Assessment, Patch, Plan, Prediction, Proposal, Rollout, SignalCheck
from ledger.trials import TrialRuns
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


def test_a_patch_that_only_quits_fails_both_gates(tmp_path):
    quits = append("agent.py", "Agent.predict = lambda *_: ('', ['DONE'])\n")
    made, gates, spent = attempt(tmp_path, Scripted(quits))
    assert gates == {"L0": True, "L1": True, "utility": False, "behaviour": False}
    assert (made.decision.decision, made.decision.search_change, spent) == ("reject", -0.25, 16)


def test_a_plan_that_could_never_be_decided_is_rejected_before_its_patch(tmp_path):
    with session(make_campaign(tmp_path)) as opened:
        history = search(opened, replace(open_roles(RoleSettings()), engineer=Scripted(signal="off_screen")))
    (made,) = history.attempts
    assert (made.patch, made.decision.charged) == (None, False)
    assert "P1 could never be decided" in made.decision.reason and "repeat" in made.decision.reason
    Campaign(tmp_path).report(page := tmp_path / "report.html")
    assert "could never come true" in page.read_text()


class Persistent(Scripted):
    """Sends the same remedy each time, with the next of its statements."""

    def __init__(self, *statements):
        self.statements = statements

    def plan(self, brief, folder):
        if len(brief.attempts) == len(self.statements):
            return None
        self.edits, self.failures = [LIBRARY["untried_first"].apply], []
        statement = self.statements[len(brief.attempts)]
        prediction = Prediction(id="P1", statement=statement, tasks=brief.modes[0].tasks)
        return Proposal(
            title="T", modes=(), mechanism="M", change="C", locations=(), predictions=(prediction,)
        )


class Literal:
    def assess(self, prediction, comparison):
        return Assessment(verdict="supported" if prediction.statement == "right" else "refuted", reason="")


def persist(folder, gate, *statements):
    settings = {"gate": gate, "rounds": 1, "attempts": 4, "repeats": 1}
    with session(make_campaign(folder, search=settings)) as opened:
        roles = replace(open_roles(RoleSettings()), engineer=Persistent(*statements), validator=Literal())
        attempts = search(opened, roles).attempts
        own = {run.id for run in opened.ledger.read(Rollout, harness=attempts[0].patch.harness)}
        return attempts, [own.intersection(trial.rollouts) for trial in opened.ledger.read(TrialRuns)]


@pytest.mark.parametrize(
    "gate", ["replay", *(pytest.param(gate, marks=pytest.mark.heavy) for gate in ("paper", "staged"))]
)
def test_a_gain_under_a_wrong_prediction_may_be_registered_again_on_fresh_runs(tmp_path, gate):
    (first, second), (old, new) = persist(tmp_path, gate, "wrong", "right")
    assert first.failed_only_behaviour and "+100.0 points on the predicted tasks" in first.decision.reason
    assert second.promoted and second.patch.harness == first.patch.harness
    assert old and new and not old & new


@pytest.mark.heavy
def test_a_patch_gets_a_second_trial_only_with_other_predictions_and_never_a_third(tmp_path):
    attempts, _ = persist(tmp_path, "replay", "wrong", "wrong", "wrong too", "right")
    assert [attempt.was_run for attempt in attempts] == [True, False, True, False]
    assert "Attempt 3 was this very harness" in attempts[-1].decision.reason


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
