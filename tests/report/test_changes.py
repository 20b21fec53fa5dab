"""Arms are scored apart, and `diagnose` says what changed between them."""

import json
import random

import pytest
from click.testing import CliRunner

from harvest.cli import cli
from harvest.report.changes import compare_arms
from ledger.imports import ImportedArm, ImportedRun
from support.logs import clicks, write_log

LOOP = [clicks(1)[0]] * 4
SOUND = [*clicks(3), "DONE"]


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def harvest(*words):
    result = CliRunner().invoke(cli, [*words, "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def compare(before, after):
    """Compare two arms, given each task's scores."""
    run = ImportedRun.model_construct
    runs = [
        run(id=f"{arm}{task}-{n}", arm=arm, task_id=str(task), domain="", score=score, feasible=None)
        for arm, tasks in (("A", before), ("B", after))
        for task, scores in enumerate(tasks)
        for n, score in enumerate(scores)
    ]
    return compare_arms([ImportedArm(name="B", model=None, settings="", baseline="A")], runs, [], [], {})[0]


@pytest.mark.parametrize(
    ("second", "scores"),
    [
        ({"model": "large"}, [1, 0]),
        ({"temperature": 1}, [1, 0]),
        ({"max_steps": 9}, [1, 0]),
        ({"result_dir": "b", "num_envs": 8, "api_key": "another-key", "temperature": 0.0}, [0.5]),
    ],
)
def test_only_runs_of_one_model_and_settings_are_pooled(tmp_path, second, scores):
    first = {"model": "small", "temperature": 0, "max_steps": 5, "result_dir": "a", "api_key": "one-key"}
    for name, settings, score in (("a", first, 1), ("b", first | second, 0)):
        write_log(tmp_path / "results" / name / "os" / "task", *SOUND, score=score)
        (tmp_path / "results" / name / "args.json").write_text(json.dumps(settings))
    found = harvest("inspect", "results")
    assert [arm["score"] for arm in found["arms"]] == scores
    assert [next(iter(second)) in warning for warning in found["warnings"]] == [True] * (len(scores) - 1)


@pytest.mark.slow
def test_a_change_that_ends_loops_is_found_with_its_mode_and_where_the_runs_part(tmp_path):
    for number in range(10):
        looping = {"old": number < 9, "new": number == 9}
        for arm, loops in looping.items():
            steps, screens = (LOOP, "AAAAA") if loops else (SOUND, "ABCDD")
            write_log(tmp_path / arm / "os" / f"t{number}", *steps, screens=screens, score=int(not loops))
    write_log(tmp_path / "old" / "os" / "limited", *SOUND, score=1)
    write_log(tmp_path / "new" / "os" / "limited", crash="Error code: 429")
    for arm, last in (("old", "FAIL"), ("new", "DONE")):
        folder = write_log(tmp_path / arm / "os" / "hopeless", last, score=int(last == "FAIL"))
        (folder / "config.json").write_text('{"instruction": "Fly", "evaluator": {"func": "infeasible"}}')

    found = harvest("diagnose", "old", "new", "--out", "out")
    (change,) = found["comparisons"]
    feasible, infeasible = change["feasible"], change["infeasible"]
    assert (feasible["tasks"], feasible["change"], infeasible["tasks"], infeasible["change"]) == (
        10,
        0.8,
        1,
        -1,
    )
    # Of the 1,024 ways to swap ten tasks' runs, 22 are as uneven.
    assert feasible["p"] == pytest.approx(22 / 1024, abs=0.005)
    assert (feasible["established"], infeasible["established"]) == (True, False)
    assert (len(change["won"]), [task["task_id"] for task in change["lost"]]) == (9, ["hopeless", "t9"])
    parting = change["won"][0]["parting"]
    assert (parting["step"], parting["before_action"], parting["after_action"]) == (2, LOOP[1], SOUND[1])
    (mode,) = change["modes"]
    assert mode["id"] == "repeat" and mode["share"]["change"] == pytest.approx(-8 / 11)
    assert change["unpaired_tasks"] == 1 and "0 before and 1 after" in change["verdict"]
    assert [(arm["feasible"]["passed"], arm["infeasible"]["passed"]) for arm in found["arms"]] == [
        (2, 1),
        (9, 0),
    ]

    page = (tmp_path / "out" / "report.html").read_text()
    assert "What changed from old to new" in page and "9 tasks won" in page
    harvest("-C", "out", "report")
    assert (tmp_path / "out" / "report.html").read_text() == page


@pytest.mark.slow
def test_faults_blocks_and_unexplained_failures_are_not_blamed_on_the_agent(tmp_path):
    for number in range(2):
        blocked = {"action": "FAIL", "response": "A CAPTCHA is in the way."}
        write_log(tmp_path / "runs" / f"blocked-{number}", *clicks(number), blocked)
        write_log(tmp_path / "runs" / f"quiet-{number}", *SOUND)
        write_log(tmp_path / "runs" / f"loop-{number}", *LOOP)
        write_log(tmp_path / "runs" / f"limited-{number}", *LOOP, crash=f"Error code: 429 in {number} s")
    found = harvest("diagnose", "runs", "--out", "out")
    assert {(finding["task_id"][:-2], finding["category"]) for finding in found["findings"]} == {
        ("blocked", "exogenous"),
        ("quiet", "unknown"),
        ("loop", "target_or_route_choice"),
    }
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.count("The model server ended 2 runs") == 1
    assert page.index("The model server ended") < page.index("Where points are lost")


@pytest.mark.parametrize(("won", "established"), [(0, False), (5, False), (6, True)])
def test_the_interval_and_the_verdict_agree(won, established):
    comparison = compare([[0]] * 20, [[1]] * won + [[0]] * (20 - won))
    low, high = comparison.feasible.interval
    assert comparison.feasible.established is established is (low > 0) and high > won / 20
    assert ("exceeds run-to-run noise" in comparison.verdict) is established


@pytest.mark.slow
def test_equal_arms_are_seldom_called_different():
    rng = random.Random(0)
    rates = [rng.random() for _ in range(20)]

    def play(repeats):
        return [[float(rng.random() < rate) for _ in range(repeats)] for rate in rates]

    assert sum(compare(play(1), play(3)).feasible.established for _ in range(100)) <= 5
