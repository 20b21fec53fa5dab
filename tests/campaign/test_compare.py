"""Comparisons on the panel, and their statistics."""

import json
import random
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from harvest.campaign.compare import CompareOptions, compare
from harvest.campaign.compare.arms import Arm, ComparedHarness
from harvest.campaign.compare.scores import ArmRuns, pair_arms, score_arm
from harvest.campaign.sealed import run_sealed_test
from harvest.cli import cli
from harvest.errors import InputError
from harvest.stats import holm, sign_flip_p
from ledger.comparisons import ArmComparison
from ledger.records import Rollout, SealOpening, Stop, Usage
from splits import Suite, write_suite
from support.campaigns import make_campaign, session

PRESSES = """
class Agent:
    def reset(self):
        self.rows = [5, 25]

    def predict(self, instruction, obs):
        return "", [f"pyautogui.click(5, {self.rows.pop(0)})"]
"""
OTHER = "support.world.SharedWords:<other>"


def arm_runs(backbone, scores, harness="seed"):
    def run(task, score):
        known = {"domain": f"d{task}", "steps": 2, "status": "completed", "usage": Usage()}
        return SimpleNamespace(id=f"{task}", score=score or 0, awaits_judge=score is None, **known)

    by_task = [[run(task, score) for score in runs] for task, runs in enumerate(scores)]
    return ArmRuns(Arm(backbone, ComparedHarness(harness, harness), 5), by_task, 0, 0, 0)


@pytest.mark.slow
def test_the_command_compares_reuses_and_counts_its_openings(tmp_path):
    folder = make_campaign(tmp_path, PRESSES, search={"repeats": 1})

    def run(*arguments):
        done = CliRunner().invoke(cli, ["-C", str(folder), "compare", *arguments], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    steps = ("--backbone", OTHER, "--max-steps", "1", "--max-steps", "2")
    dry = json.loads(run(*steps, "--dry-run", "--json"))
    assert (dry["source"], dry["rollouts"]) == ("validation", 8) and not (folder / "state").exists()
    first = json.loads(run(*steps, "--json"))
    assert [(r["backbone"], r["max_steps"], r["score"], r["reused"]) for r in first["rows"]] == [
        (OTHER, 1, 0, 0),
        (OTHER, 2, 1, 0),
    ]
    assert 0.5 < first["rows"][0]["interval"][1] < 0.7
    assert [(d["difference"], d["p"], d["established"]) for d in first["differences"]] == [(1, 0.125, False)]
    assert OTHER in "".join(ElementTree.parse(folder / "state" / "compare.svg").getroot().itertext())
    Path(first["chart"]).unlink()  # the first release wrote only compare.svg
    (folder / "state" / "compare.svg").write_text("earlier")
    assert "any of these tasks: 0" in run(*steps)
    charts = [(folder / "state" / f"compare{end}.svg").read_text() for end in ("-1", "-2", "")]
    assert charts[0] == "earlier" != charts[1] == charts[2]
    assert "0 rollouts to run, on 4 validation tasks" in run(*steps, "--dry-run")

    (folder / "trouble").write_text(f"reset {min((folder / 'state').glob('rollouts/**/press-*')).name}")
    with session(folder) as opened:
        third = compare(opened, CompareOptions([OTHER], max_steps=[2, 3]))
        assert [(r.reused, r.faults, r.unresolved, r.score) for r in third.rows] == [
            (4, 0, 0, 1),
            (0, 3, 1, 1),
        ]
        assert (third.tasks, third.tasks_left_out, third.earlier_openings) == (3, 1, 1)
        assert opened.ledger.last(ArmComparison) == third
        assert opened.history().stop is None and not opened.ledger.count(SealOpening)
        played = opened.ledger.query("SELECT split, max_steps FROM rollouts ORDER BY recorded_at LIMIT 8")
        assert list(played.rows) == [("compare", steps) for steps in (1, 1, 2, 2, 2, 2, 1, 1)]


@pytest.mark.slow
@pytest.mark.heavy
def test_only_the_runs_that_the_sealed_test_would_make_are_stored_as_its_own(tmp_path):
    with session(make_campaign(tmp_path, PRESSES, search={"repeats": 1})) as opened:
        opened.ledger.add(Stop(campaign=1, reason="no_ideas", selected=opened.campaign.seed))
        result = compare(opened, CompareOptions(max_steps=[1, 4], repeats=2))
        assert (result.source, result.opening) == ("sealed", 1)
        sealed = run_sealed_test(opened)
        assert (sealed.earlier_openings, sealed.runs.total, opened.ledger.count(Rollout)) == (1, 4, 16)
        in_sql = opened.ledger.query("SELECT count(*), avg(score) FROM rollouts WHERE split = 'test'")
        assert in_sql.rows == ((4, sealed.seed),)


@pytest.mark.slow
def test_another_campaigns_harness_runs_only_once_its_differences_are_announced(tmp_path):
    theirs = make_campaign(tmp_path / "theirs", PRESSES + "# theirs\n", environment={"max_steps": 9})
    with session(theirs) as opened:
        opened.ledger.add(Stop(campaign=1, reason="no_ideas", selected=opened.campaign.seed))
        opened.ledger.publish()
        searched = opened.split.search
    write_suite(searched, tmp_path / "seen.json")
    write_suite(Suite.of({"press": ["press-7"]}), tmp_path / "fresh.json")
    both = ["seed", str(theirs)]
    with session(make_campaign(tmp_path / "ours", PRESSES, search={"repeats": 1})) as opened:
        for wanted, message in [
            (CompareOptions(harnesses=both), "max_steps = 9, and runs here with 4"),
            (CompareOptions(), "needs two arms"),
            (CompareOptions(harnesses=["selected"]), "has selected none"),
            (CompareOptions(harnesses=["selected:7"]), "names no campaign"),
            (CompareOptions(harnesses=["best"]), "is not seed, selected"),
            (CompareOptions(harnesses=[str(tmp_path)]), "has no agent.py"),
            (CompareOptions([OTHER, "locl:x"]), "Unknown model provider"),
            (CompareOptions(suite=tmp_path / "seen.json"), "Take them out"),
        ]:
            with pytest.raises(InputError, match=message):
                compare(opened, wanted)
        assert opened.ledger.count(SealOpening) == 0
        allowed = ["environment.max_steps", "environment.options"]
        result = compare(
            opened, CompareOptions(harnesses=both, suite=tmp_path / "fresh.json", allowed=allowed)
        )
        assert [row.harness for row in result.rows] == both and len(result.allowed) == 2
        assert result.tasks == 1 and opened.history().stop is None


def test_an_arms_figures():
    row = score_arm(1, arm_runs("a", [[1, 1], [1, 0], [0, 0], [0.5, 0.5]]), {"2"})
    assert (row.score, row.pass_k, row.flaky, row.rollouts, row.cut_off) == (0.5, 0.25, 0.25, 8, 2)
    assert [domain.score for domain in row.domains] == [1, 0.5, 0, 0.5]


def test_only_arms_that_differ_in_one_thing_are_paired():
    bad, good = [[0]] * 8, [[1]] * 8
    pairs = pair_arms([arm_runs("a", bad), arm_runs("b", good), arm_runs("b", good, "selected")])
    assert [(p.arm, p.against, p.p, p.established) for p in pairs] == [
        (2, 1, 4 / 256, True),
        (3, 2, 1, False),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
def test_no_difference_is_established_that_abstentions_could_account_for(order):
    def pair(*arms):
        return pair_arms([arm_runs(name, scores) for name, scores in zip("ab", arms, strict=True)][::order])[
            0
        ]

    unsure, good = [[1, None]] * 8, [[1, 1]] * 8
    doubtful = pair(unsure, good)
    assert (doubtful.difference, doubtful.p) == (order * 0.5, 1)
    assert doubtful.interval[0] < 0 < doubtful.interval[1]
    assert pair([[0, None]] * 8, good).established
    # Tasks on which the judge has no verdict for either arm say nothing.
    assert pair([[0]] * 8 + [[None]] * 8, [[1]] * 8 + [[None]] * 8).established
    row = score_arm(1, arm_runs("a", unsure), ())
    assert (row.score, row.pass_k, row.interval[1]) == (0.5, 0, 1)


def test_holm_steps_down():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


@pytest.mark.slow
def test_equal_arms_are_seldom_told_apart_although_a_domains_tasks_move_together():
    rng, domains = random.Random(0), [f"d{n // 5}" for n in range(40)]

    def changes():
        return [change for _ in range(8) for change in [rng.gauss(0, 0.3)] * 5]

    alarms = sum(min(holm([sign_flip_p(changes(), domains) for _ in range(3)])) <= 0.05 for _ in range(400))
    assert 0 < alarms <= 30
