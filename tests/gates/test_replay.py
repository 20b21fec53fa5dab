"""The default gate on simulated runs."""

import random
from statistics import fmean

import pytest

from harvest.config import SearchSettings
from harvest.gates.replay import replay_gate
from harvest.records import Task
from ledger.records import CheckResult
from support.simulated import Simulation, Trigger, placebo_for

NAMES = [str(number) for number in range(12)]


def decide(rates, triggers, seed=0, *, restores=1.0, predicted=(), behaves=True, infeasible=(), **settings):
    tasks = [Task(name, name, "", feasible=name not in infeasible) for name in NAMES]
    runs = Simulation(tasks, {"old": dict(zip(NAMES, rates, strict=True))}, random.Random(seed), restores)
    baseline = runs.baseline("old")
    runs.add_patch("new", "old", triggers)
    runs.live.clear()
    behaviour = CheckResult(gate="behaviour", passed=behaves, reason="")
    result = replay_gate(
        runs.pairs("old", "new", baseline), predicted, lambda: behaviour, SearchSettings(**settings)
    )
    return result, runs.live.total()


def cures(*names):
    return dict.fromkeys(names, Trigger(1, 0, 1))


def test_a_patch_that_changes_no_run_is_rejected_for_nothing():
    result, live = decide([0.5] * 12, {})
    assert (result.promote, result.stage, live) == (False, "replay", 0)


def test_a_cure_of_one_task_is_promoted_on_its_own_runs_and_five_fresh_pairs():
    result, live = decide([0] * 12, cures("0"))
    assert result.promote and result.estimate.value == pytest.approx(1 / 12) and live == 3 + 2 * 5


@pytest.mark.parametrize("restores", [1, 0.6, 0])
def test_a_placebo_that_fires_in_failing_runs_is_seldom_promoted_and_estimated_at_zero(restores):
    # Starting its changed runs again would show a gain of about 15 points.
    triggers = {name: placebo_for(0.5, random.Random(name)) for name in NAMES}
    results = [decide([0.5] * 12, triggers, seed, restores=restores)[0] for seed in range(120)]
    assert fmean(result.promote for result in results) <= 0.05
    assert abs(fmean(result.estimate.value for result in results)) < 0.04


def test_a_small_gain_on_every_task_is_found_and_a_placebo_on_every_task_is_not():
    def share_promoted(rate):
        triggers = dict.fromkeys(NAMES, Trigger(1, 0.5, rate))
        return fmean(decide([0.5] * 12, triggers, seed)[0].promote for seed in range(60))

    assert share_promoted(0.5) <= 0.05 and share_promoted(0.85) >= 0.7


def test_a_patch_that_changes_every_run_is_not_compared_with_the_validation_runs_that_are_reported():
    tasks = [Task(name, name, "") for name in NAMES]
    runs = Simulation(tasks, {"old": dict.fromkeys(NAMES, 0.5)}, random.Random(0))
    baseline, compared = runs.baseline("old"), []
    for name in ("first", "second"):
        runs.add_patch(name, "old", dict.fromkeys(NAMES, Trigger(1, 0.5, 0.5)))
        (pairs := runs.pairs("old", name, baseline)).survey(NAMES)
        compared.append([pairs.surveyed[task][0].before for task in NAMES[6:]])
    assert compared[0] == compared[1] and runs.live["old"] == 6 * 3 + 6 + 6
    assert not set(compared[0]) & {run for task in NAMES for run in baseline[task]}


def test_a_baseline_run_that_faults_left_unscored_costs_nothing():
    tasks = [Task(name, name, "") for name in NAMES]
    runs = Simulation(tasks, {"old": dict.fromkeys(NAMES, 1)}, random.Random(0))
    baseline = runs.baseline("old") | {"11": [None]}
    runs.add_patch("new", "old", {})
    result = replay_gate(runs.pairs("old", "new", baseline), (), None, SearchSettings())
    assert (result.stage, runs.live["new"]) == ("replay", 0)


def test_a_gain_on_search_that_harms_validation_is_rejected():
    result, _ = decide([0] * 6 + [1] * 6, cures("0", "1", "2") | {"6": Trigger(1, 1, 0)})
    assert not result.promote and "harm on the validation split" in result.reason


def test_winning_only_infeasible_tasks_is_no_gain():
    assert not decide([0] * 12, cures("0", "6"), infeasible=("0", "6"))[0].promote


def test_a_failed_prediction_ends_the_trial_before_the_other_search_tasks_are_played():
    result, live = decide([0] * 12, cures("0", "1", "2"), predicted=["0"], behaves=False)
    assert (result.promote, live) == (False, 3 + 2)  # one run of each of the others is a probe


@pytest.mark.parametrize(
    ("trigger", "promoted"),
    [
        (Trigger(1, 1, 1, steps_saved=4), True),
        (Trigger(1, 1, 1), False),
        (Trigger(1, 1, 0.6, 4), False),
        (Trigger(0.25, 1, 0, 4), False),
    ],
)
def test_a_saving_passes_only_within_the_margin(trigger, promoted):
    triggers = dict.fromkeys(NAMES, trigger)
    results = [decide([1] * 12, triggers, seed, objective="steps", margin=0.1)[0] for seed in range(10)]
    assert {result.promote for result in results} == {promoted}


def test_an_objective_needs_the_default_gate():
    with pytest.raises(ValueError, match="needs the default gate"):
        SearchSettings(objective="dollars", gate="paper")
