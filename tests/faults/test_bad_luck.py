"""Healthy suites on which a streak of failures is only bad luck. Only the check on streaks is real."""

import random
from collections import Counter
from types import SimpleNamespace

import pytest

from harvest.records import Task
from harvest.rollout.health.controls import Controls, FailedControls
from harvest.rollout.health.log import RunLog
from harvest.rollout.health.streaks import StreakCheck
from ledger.records import CONTROL, Rollout, now


def sealed_test(rates, rng, dies=lambda task, played: False):
    """Play two harnesses three times on each task. Return the first runs that are taken for spoiled."""
    log = RunLog([], lambda run: (), SimpleNamespace(campaign=1, opened_at=now()))

    def play(harness, task, draw):
        passed = rng.random() < rates[task] and not dies(task, len(log.runs()))
        place = {"harness": harness, "task_id": task[1], "domain": task[0], "draw": draw, "repeat": 0}
        log.add(run := Rollout.model_construct(id=str(len(log.runs())), score=passed, campaign=1, **place))
        log.new.add(run.id)
        return run

    def settle(scopes, final):
        found = (check.settle_present(scope, log.new, final=final) for scope in scopes)
        past = (check.settle_past(scope, log.new) for scope in scopes if final)
        return next(filter(None, found), None) or next(filter(None, past), None)

    tasks = {name: Task(name, domain, name) for domain, name in rates}
    controls = Controls(log, tasks, lambda run, _: play(run.harness, (run.domain, run.task_id), CONTROL))
    check = StreakCheck(log, controls, lambda *_: None, lambda _: FailedControls())
    for task in 3 * sorted(rates, key=lambda task: task[1]):
        for harness in "ab":
            if not play(harness, task, "test").score and (spoiled := settle([None, task[0]], False)):
                return spoiled
    return settle(log.scopes(), True)


def suite(rng, domains, each, guessing):
    """In a share of the domains the agent guesses. Any other task it passes always or never."""
    rates = {}
    for domain in range(domains):
        rate = rng.uniform(0.2, 0.6) if rng.random() < guessing else None
        rates |= {(f"d{domain}", f"{n}-{domain}"): rate or rng.randrange(2) for n in range(each)}
    return rates


@pytest.mark.parametrize("campaigns", [10, pytest.param(200, marks=pytest.mark.heavy)])
@pytest.mark.parametrize(("domains", "each", "guessing"), [(40, 2, 0.25), (20, 4, 0.25), (20, 4, 1)])
def test_a_healthy_suite_with_guessed_domains_is_seldom_paused(campaigns, domains, each, guessing):
    rngs = (random.Random(seed) for seed in range(campaigns))
    found = (sealed_test(suite(rng, domains, each, guessing), rng) for rng in rngs)
    endings = Counter(spoiled and ("paused" if spoiled.ongoing else "set aside") for spoiled in found)
    print(endings)
    assert endings["paused"] <= 0.02 * campaigns and endings["set aside"] <= 1 + 0.1 * campaigns


@pytest.mark.parametrize("passing", [(1, 1), (1, 1, 0, 0)])
def test_a_steady_domain_that_dies_among_guessed_ones_still_pauses(passing):
    rates = suite(rng := random.Random(0), 10, 4, 0.25)
    rates |= {("mail", f"{n}-mail"): rate for n, rate in enumerate(passing)}
    spoiled = sealed_test(rates, rng, lambda task, played: task[0] == "mail" and played > 4 * len(rates))
    assert spoiled.ongoing and spoiled.scope == "mail"
