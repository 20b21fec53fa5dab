"""Population search, on real rollouts."""

import math
from dataclasses import replace

import duckdb
import pytest

from harvest import Campaign
from harvest.campaign import steps
from harvest.campaign.search import search
from harvest.campaign.try_harness import try_harness
from harvest.config import RoleSettings
from harvest.errors import InputError
from harvest.roles import open_roles
from harvest.roles.engineer import BuiltinEngineer
from ledger.records import Finding, Prediction, Proposal
from ledger.schema import MIGRATIONS
from support.campaigns import make_campaign, session

BUILTIN = open_roles(RoleSettings())


class AddsFiles:
    def __init__(self):
        self.notebook = ""

    def plan(self, brief, folder):
        self.notebook = (folder / "NOTEBOOK.md").read_text()
        name = f"note{self.notebook.count('## ')}"
        prediction = Prediction(id="P1", statement="None.", tasks=(brief.view.tasks[0].card.id,))
        return Proposal(
            title=name, modes=(), mechanism="M", change="C", locations=(), predictions=(prediction,)
        )

    def patch(self, brief, plan, folder, failure):
        if failure is None:
            (folder / f"{plan.title}.py").write_text("# nothing\n")
            with (folder / "HARNESS.md").open("a") as card:
                card.write(f"{plan.title}\n")


@pytest.mark.slow
@pytest.mark.heavy
def test_a_population_keeps_every_child_crosses_them_and_reruns_the_fittest(tmp_path):
    settings = {"strategy": "population", "children": 6, "rerun_every": 3, "repeats": 1}
    with session(make_campaign(tmp_path, search=settings)) as opened:
        history = search(opened, replace(BUILTIN, engineer=(engineer := AddsFiles())))
        rows = opened.ledger.query("SELECT harness, parents, passes FROM variants ORDER BY number").rows
        crosses = [(harness, parents) for harness, parents, _ in rows if len(parents) == 2]
        for harness, parents in crosses:
            child, first, second = (
                {change.path for change in opened.workspace.changes(opened.campaign.seed, each)}
                for each in (harness, *(rows[number - 1][0] for number in parents))
            )
            assert child == first | second and "NOTEBOOK.md" not in child
    assert crosses and [passes for *_, passes in rows] == [3, 3, 3, 1, 1, 1, 1]
    assert (history.stop.reason, history.stop.selected) == ("child_cap", history.campaign.seed)
    assert "note0, on variant 1" in engineer.notebook and "25.0% on validation" in engineer.notebook


@pytest.mark.slow
@pytest.mark.heavy
def test_a_label_free_engineer_sees_no_score_and_the_fittest_child_is_selected(tmp_path):
    class Watched(BuiltinEngineer):
        def plan(self, brief, folder):
            seen.append((brief, (folder / "NOTEBOOK.md").read_text()))
            return super().plan(brief, folder)

    seen, settings = [], {"strategy": "population", "children": 4, "label_free": True, "repeats": 1}
    with session(make_campaign(tmp_path, search=settings)) as opened:
        history = search(opened, replace(BUILTIN, engineer=Watched()))
        assert opened.ledger.count(Finding) == 0
        best = opened.ledger.query("SELECT harness, validation FROM variants ORDER BY 2 DESC, number").rows[0]
    assert best == (history.stop.selected, 1) and len(seen) > 1
    for brief, notebook in seen:
        assert {facts.run.score for task in brief.view.tasks for facts in task.facts.runs} == {None}
        assert math.isnan(brief.view.validation_score) and "%" not in notebook
        assert {a.decision.validation_change for a in brief.attempts} <= {None}


@pytest.mark.slow
@pytest.mark.heavy
def test_status_and_try_follow_a_rerun_that_demotes_a_lucky_child(tmp_path, monkeypatch):
    def lucky_once(self, harness, split, repeat=0):
        return 0.5 if harness == opened.campaign.seed else [0.75, 0.0][repeat]

    class Interrupted(AddsFiles):
        def plan(self, brief, folder):
            standings.append(Campaign(tmp_path).status().harness)
            if len(standings) == 2:
                raise KeyboardInterrupt
            return super().plan(brief, folder)

    monkeypatch.setattr(steps.SearchSteps, "score", lucky_once)
    standings, settings = [], {"strategy": "population", "rerun_every": 1, "repeats": 1}
    with session(make_campaign(tmp_path, search=settings)) as opened:
        with pytest.raises(KeyboardInterrupt):
            search(opened, replace(BUILTIN, engineer=Interrupted()))
        assert [attempt.decision.decision for attempt in opened.history().attempts] == ["promote"]
        assert standings == [opened.campaign.seed] * 2
        with pytest.raises(InputError, match="same as the incumbent"):
            try_harness(opened, tmp_path / "harness")
    assert not Campaign(tmp_path).status().promoted


def test_an_unfinished_population_of_format_1_names_its_fittest_member(tmp_path):
    (tmp_path / "state").mkdir()
    with duckdb.connect(tmp_path / "state" / "ledger.duckdb") as ledger:
        ledger.execute("CREATE SCHEMA records; CREATE TABLE schema_version AS SELECT 1 AS version")
        for script in sorted(MIGRATIONS[0].glob("*.sql")):
            ledger.execute(script.read_text())
        ledger.execute("""
            INSERT INTO records.campaigns VALUES (1, 'seed', 'openai:m', '{}', now());
            INSERT INTO records.variants VALUES
                (1, 1, 'seed', [], NULL, now()),
                (1, 2, 'steady', [1], 1, now()), (1, 3, 'lucky', [1], 2, now());
            INSERT INTO records.fitness VALUES
                (1, 1, 1, 0.25, now()), (1, 2, 2, 0.5, now()), (1, 3, 3, 0.75, now()), (1, 3, 3, 0.25, now());
        """)
    assert Campaign(tmp_path).status().harness == "steady"
