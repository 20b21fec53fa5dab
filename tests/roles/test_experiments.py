"""A model as Engineer tries its drafts in a real campaign, and learns from a rejection."""

import pytest

from harvest.campaign.experiments import CampaignExperiments
from harvest.campaign.search import search
from harvest.campaign.steps import SearchSteps
from harvest.campaign.strategies.population.label_free import hide_scores
from harvest.config import Config
from harvest.config.impact import config_hash
from harvest.errors import BudgetError
from harvest.roles import open_roles
from harvest.roles.experiments import ExperimentError
from harvest.sandbox import why_no_sandbox
from ledger.records import Rollout
from ledger.replays import count_live, runs_for_means
from ledger.trials import TrialRuns
from support.campaigns import configure, make_campaign, session
from support.scripted import Scripted, call, turn, words
from support.scripted_roles import RANKING, REMEMBER, RESET, SKIP, edit, plan

CARD = edit("remembers nothing", "remembers its actions", "HARNESS.md")
CURE = (
    edit(RANKING, SKIP + RANKING),
    edit(RESET, "self.done = []"),
    edit("        return best.description", REMEMBER),
)
TYPO = edit("if o.action not in self.done]", "if o.action not in self.done and {}['typo']]")
SETTINGS = {"gate": "replay", "rounds": 1, "repeats": 1, "probes": 2}


def register(tasks, fewer="repeat"):
    prediction = {"statement": "It moves on.", "tasks": tasks, "fewer": fewer}
    return plan("Remember", tasks) | {"modes": [], "predictions": [prediction]}


def campaign(folder, **settings):
    return make_campaign(folder, search=SETTINGS, roles={"engineer": "a:b"}, **settings)


def roles_with(model, opened):
    return open_roles(opened.config, lambda spec, role: model, opened.folder)


def switches(opened):
    return [task.id for task in opened.tasks.search if task.domain != "press"]


def test_the_cap_on_probes_loses_no_stored_rollout():
    hashes = {config_hash(Config(backbone={"model": "a:b"}, search=each)) for each in ({}, {"probes": 0})}
    assert len(hashes) == 1


@pytest.mark.slow
@pytest.mark.heavy
def test_it_sees_why_its_patch_crashed_then_replays_and_probes_the_mended_one(tmp_path):
    with session(campaign(tmp_path)) as opened:
        tasks, unseen = switches(opened), [task.id for task in opened.tasks.validation]
        model = Scripted(
            turn(*CURE, TYPO, CARD, register(tasks, "off_screen")),
            turn(register(tasks)),
            turn(call("show_patched_runs", attempt=1, task=tasks[0], views=[]), call("restore", attempt=1)),
            turn(
                edit(TYPO["new"], TYPO["old"]),
                call("replay"),
                call("probe", tasks=unseen[:1]),
                call("probe", tasks=tasks),
                call("probe", tasks=tasks[:2]),
                call("probe", tasks=tasks[:1]),
            ),
            turn(register(tasks)),
        )
        first, second = search(opened, roles_with(model, opened)).attempts
        runs, live = opened.ledger.read(Rollout), count_live(opened.ledger, 1)
        judged = {run for trial in opened.ledger.read(TrialRuns) for run in trial.rollouts}

    assert "P1 could never be decided" in model.heard(1)
    assert "crashed in 3 of 3 search runs, most often with: KeyError: 'typo'" in first.decision.reason
    assert [verdict.verdict for verdict in first.verdicts] == ["inconclusive"] * 3
    for number in (2, 3):
        assert 'agent.py", line' in model.heard(number) and "KeyError: 'typo'" in model.heard(number)
    assert f'{tasks[0]}" "inconclusive"' in model.heard(2) and f'{tasks[0]}": scores [0.0]' in model.heard(2)
    results = model.heard(4)
    assert "changes 3 of 4 recorded runs" in results and "Of those, 0 had passed" in results
    assert "is not a search task" in results and "3 probes, with 2 left" in results
    assert results.count("score 1") == 2 and "1 probe, with 0 left" in results

    probes = [run for run in runs if run.draw == "probe-2"]
    assert (
        second.promoted and [(run.harness, run.live) for run in probes] == [(second.patch.harness, True)] * 2
    )
    assert live == sum(run.live for run in runs)
    assert not {run.id for run in probes} & (judged | {run.id for run in runs_for_means(runs)})
    assert all(
        second.plan.recorded_at < r.recorded_at
        for r in runs
        if r.id in judged and r.harness == second.patch.harness
    )
    told = "".join(words(each) for each in model.asked[2].turns + model.asked[3].turns)
    assert not any(secret in told for secret in (*unseen, str(tmp_path), "/harvest-"))


@pytest.mark.heavy
def test_a_resume_repeats_no_probe_and_goes_on_with_the_same_conversation(tmp_path):
    def replies(tasks):
        return [
            turn(edit(RESET, "self.done = ["), call("probe", tasks=tasks[:1]), call("restore", attempt=None)),
            turn(*CURE, TYPO, call("replay"), call("probe", tasks=tasks[:1])),
            turn(
                call("probe", tasks=tasks[:1]),
                call("show_patched_runs", attempt=None, task=tasks[0], views=[]),
            ),
            turn(call("create", path="extra.py", text="("), CARD, register(tasks)),
        ]

    with session(campaign(tmp_path, budget={"rollouts": 9})) as opened:
        first = Scripted(*replies(tasks := switches(opened)))
        with pytest.raises(BudgetError):
            search(opened, roles_with(first, opened))
    assert "does not start" in first.heard(1) and "It crashes in 4" in first.heard(2)

    configure(tmp_path, search=SETTINGS, roles={"engineer": "a:b"})
    with session(tmp_path) as opened:
        second = Scripted(*replies(tasks))
        steps = SearchSteps(opened.evidence, opened.ledger, roles_with(second, opened), opened.progress)
        steps.plan(brief := steps.diagnose(opened.campaign.seed, 1))
        assert second.asked[:3] == first.asked and count_live(opened.ledger, 1) == 8 + 2
        assert "Run R2" in second.heard(3)

        experiments = CampaignExperiments(opened.evidence)
        with opened.workspace.copy_of(opened.campaign.seed) as other:
            (other / "extra.py").touch()
            with pytest.raises(ExperimentError, match="over its 2 probes"):
                experiments.probe(brief, other, [(tasks[0], 0)])
        held_out = [run.id for run in opened.ledger.read(Rollout, split="validation")]
        probes = [run.id for run in opened.ledger.read(Rollout, draw="probe-1")]
        (task,) = experiments.read(hide_scores(brief), held_out + probes)
        assert [facts.run.score for facts in task.facts.runs] == [None, None]

    with session(tmp_path) as opened:
        third = Scripted(
            turn(call("delete", path="extra.py"), edit(TYPO["new"], TYPO["old"]), call("finish"))
        )
        (attempt,) = search(opened, roles_with(third, opened)).attempts
    assert attempt.promoted and attempt.patch.revision == 2 and "not valid Python" in third.heard()
    assert third.asked[0].turns[:-2] == second.asked[-1].turns


@pytest.mark.heavy
@pytest.mark.skipif(why_no_sandbox() is not None, reason="needs bubblewrap")
def test_a_command_is_given_the_runs_and_tracebacks_of_its_rejected_patch(tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "agent.py").write_text(f"""
import json, os, pathlib, shutil
brief, plan = (pathlib.Path(os.environ[name]) for name in ("HARVEST_BRIEF", "HARVEST_PLAN"))
if os.environ["HARVEST_STAGE"] != "plan":
    open("agent.py", "a").write("Agent.predict = lambda *_: {{}}['typo']\\n")
    open("HARNESS.md", "a").write("Changed.")
elif (brief / "attempts/1.json").exists():
    shutil.copytree(brief / "attempts", {str(notes / "attempts")!r})
    plan.write_text("null")
else:
    predictions = [{{"id": "P1", "statement": "S", "tasks": os.listdir(brief / "tasks")}}]
    texts = dict.fromkeys(("title", "mechanism", "change"), "T")
    plan.write_text(json.dumps(texts | {{"modes": [], "locations": [], "predictions": predictions}}))
""")
    settings = {
        "roles": {"engineer": f"command:python {notes}/agent.py"},
        "sandbox.engineer": {"writable": [str(notes)]},
    }
    with session(make_campaign(tmp_path / "campaign", search=SETTINGS, **settings)) as opened:
        search(opened, open_roles(opened.config))
        searched = {task.id for task in opened.tasks.search}
    assert "KeyError: 'typo'" in (notes / "attempts/trials.md").read_text()
    assert {path.name for path in (notes / "attempts/1").iterdir()} == searched
    assert all("Traceback" in path.read_text() for path in notes.glob("attempts/1/*/*/run.json"))
    assert "inconclusive" in (notes / "attempts/1.json").read_text()
