import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harvest.config import SearchSettings
from harvest.gates.betting import BettingTest, plan_sampling
from harvest.gates.policy import stop_reason
from harvest.gates.staged import staged_gate
from ledger.records import CheckResult

SEARCH, VALIDATION = ([f"{split}{n}" for n in range(12)] for split in "sv")
TASKS = SEARCH + VALIDATION


class Rates:
    """Half of each split passes. `changes` gives the candidate's other rates; None is a lasting fault."""

    search, validation, repeats = SEARCH, VALIDATION, 3

    def __init__(self, changes, predicted=SEARCH[:3], *, old=None, infeasible=(), behaves=True, name="a"):
        before = {task: float(int(task[1:]) >= 6) for task in TASKS} | (old or {})
        self.rates = {"incumbent": before, "candidate": before | changes}
        self.predicted, self.infeasible, self.behaves, self.name = predicted, infeasible, behaves, name
        self.asked = []

    def past_scores(self, task):
        return [[score for n in (7, 8, 9) if (score := self.score("incumbent", task, n)) is not None]]

    def scores(self, requests):
        self.asked += requests
        return [
            self.score(request.side, request.task, (request.repeat, request.fresh)) for request in requests
        ]

    def score(self, arm, task, run):
        rate = self.rates[arm][task]
        return None if rate is None else float(random.Random(f"{self.name}{arm}{task}{run}").random() < rate)

    def check_behaviour(self):
        return CheckResult(gate="behaviour", passed=self.behaves, reason="")


class Fractions(Rates):
    def score(self, arm, task, run):
        return self.rates[arm][task]


MENDED = dict.fromkeys(SEARCH[:3] + VALIDATION[:3], 1.0)


@pytest.mark.parametrize("predicted", [SEARCH[:3], []])
def test_a_real_gain_is_confirmed_on_fresh_runs_and_a_replay_asks_the_same(predicted):
    first, again = Rates(MENDED, predicted), Rates(MENDED, predicted)
    result = staged_gate(first, 0.2)
    assert result.promote and result.estimate.low <= result.estimate.value == 0.25 < result.estimate.high
    assert {request.side for request in first.asked if request.fresh} == {"incumbent", "candidate"}
    assert {request.task for request in first.asked if request.side == "candidate"} == set(TASKS)
    assert len(set(first.asked)) == len(first.asked)
    assert (staged_gate(again, 0.2), again.asked) == (result, first.asked)


def test_a_gain_in_partial_credit_is_confirmed():
    assert staged_gate(Fractions(dict.fromkeys(MENDED, 0.7), old=dict.fromkeys(MENDED, 0.2)), 0.2).promote


def test_a_patch_that_does_nothing_costs_only_its_predicted_tasks():
    result = staged_gate(trial := Rates({}), 0.2)
    assert (result.promote, result.stage, len(trial.asked)) == (False, "predicted", 9)
    assert "No measurable" in result.checks[0].reason and result.estimate.value == 0


def test_a_failed_prediction_ends_the_trial_before_the_test():
    result = staged_gate(trial := Rates(MENDED, behaves=False), 0.2)
    assert (result.promote, len(trial.asked)) == (False, 9)


def test_harm_to_validation_rejects_even_a_gain_in_the_mean():
    result = staged_gate(Rates(dict.fromkeys(SEARCH[:6], 1.0) | {"v11": 0.0}), 0.2)
    assert not result.promote and "harm on the validation split" in result.checks[0].reason


def test_a_gain_on_infeasible_tasks_alone_is_no_gain():
    result = staged_gate(Rates(MENDED, infeasible=set(MENDED)), 0.2)
    assert not result.promote and "infeasible" in result.checks[0].reason
    assert staged_gate(Rates(MENDED, infeasible={"s0", "v5"}), 0.2).promote


def test_faults_are_no_gain_whichever_harness_meets_them():
    assert not staged_gate(Rates(dict.fromkeys(MENDED)), 0.2).promote
    assert not staged_gate(Rates(MENDED, old=dict.fromkeys(MENDED)), 0.2).promote


vectors = st.lists(st.floats(-1, 1), min_size=5, max_size=5).map(np.array)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(vectors, vectors, vectors, st.floats(0.001, 1))
def test_any_wager_reads_the_true_mean_and_cannot_lose_everything(truth, centres, spread, gain):
    wager, tasks = plan_sampling(centres, abs(spread) + 0.01, gain), np.arange(5)
    assert wager.probabilities @ wager.observations(tasks, truth) == pytest.approx(truth.mean())
    (bet := BettingTest(0.05)).update(wager, tasks, np.full(5, -1.0))
    assert np.isfinite(bet.wealth)


def test_the_bet_keeps_its_risk_when_gains_and_losses_cancel_and_the_guess_sees_only_gains():
    rng, truth, won = np.random.default_rng(0), np.array([0.6] * 2 + [-0.15] * 8), 0
    wager = plan_sampling(np.maximum(truth, 0), np.where(truth > 0, 0.7, 0.1), 0.1)
    for _ in range(500):
        tasks = rng.choice(10, 300, p=wager.probabilities)
        (bet := BettingTest(0.1)).update(
            wager, tasks, np.sign(truth[tasks]) * (rng.random(300) < abs(truth[tasks]))
        )
        won += bet.won
    assert 0 < won / 500 <= 0.1


def test_four_rejections_at_the_predicted_tasks_use_one_attempt():
    two = SearchSettings(attempts=2)
    assert stop_reason(0, ["confirmation", *["predicted"] * 3], two) is None
    assert stop_reason(0, ["confirmation", *["predicted"] * 4], two) == "patience"
    assert stop_reason(0, [None, None], two) == "patience"
