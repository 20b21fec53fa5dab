import csv
from collections import Counter
from pathlib import Path

import pytest

from gaft import analyse_all, find_runs
from harvest.roles.analyst import diagnose_run
from support.forms import task_of

pytestmark = pytest.mark.slow
CAUSES = Path(__file__).parents[2] / "benchmarks" / "failure-causes.csv"


@pytest.fixture(scope="module")
def facts(real_data):
    runs = find_runs(real_data, tasks=real_data / "osworld-tasks", max_steps=15).runs
    runs = [run for run in runs if run.format == "osworld"]
    return {one.run.path.relative_to(real_data).as_posix(): one for one in analyse_all(runs)}


def test_steps_frames_and_tasks_are_joined(facts):
    assert [len(one.steps) for one in facts.values()] == [7, 14, 4, 15, 1, 15, 2, 0]
    jedi = [one for name, one in facts.items() if name.startswith("jedi")]
    assert all(step.changed is not None for one in jedi for step in one.steps)
    assert [name for name, one in facts.items() if not one.run.instruction] == list(facts)[3:6]
    assert str(list(facts.values())[6].steps[0].step.point) == "(675, 486)"


def test_every_run_loads_with_its_status_and_ending(facts):
    assert Counter((one.run.status, one.run.score, one.ending) for one in facts.values()) == {
        ("scored", 1, "done"): 3,
        ("scored", 0, "step_limit"): 2,
        ("unfinished", None, "other"): 1,
        ("crashed", None, "crashed"): 2,
    }


def test_changes_agree_with_the_labels(facts, real_data):
    rows = list(csv.DictReader((real_data / "screen-changes.csv").read_text().splitlines()))
    seen = [facts[row["run"]].steps[int(row["step"]) - 1].changed for row in rows]
    assert seen == [row["changed"] == "true" for row in rows]
    assert len(rows) == 33


def test_successes_are_quiet_and_stuck_runs_stall(facts):
    assert [one.signals for one in facts.values() if one.run.score == 1] == [()] * 3
    assert [one.count("stall") for one in facts.values() if one.run.score == 0] == [1, 1]


def test_the_built_in_analyst_names_the_labelled_cause_of_each_failure(facts):
    failed = {name: one for name, one in facts.items() if one.run.score == 0}
    rows = list(csv.DictReader(CAUSES.read_text().splitlines()))
    for (name, one), row in zip(failed.items(), rows, strict=True):
        found = diagnose_run("h", task_of(bad=one), "bad")
        assert name.startswith(row["run"]) and (found.explains, found.signal) == ("cause", row["cause"])
        assert str(found.step) in (row["first_step"], *row["other_steps"].split())
