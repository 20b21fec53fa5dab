"""What a mode costs, and which falls are beyond noise."""

import itertools
import random
from fractions import Fraction

import pytest

from harvest.roles.clusterer import build_modes
from ledger import records
from ledger.writer import Ledger
from support.ledgers import SEED, finding, mode
from support.regressions import (
    ROLLOUT,
    attempt_records,
    count_alarms,
    diagnosis_records,
    gated_trial,
    imported_run,
    independent_arms,
)


def run(name, task, score, **fields):
    return ROLLOUT.model_copy(update={"id": name, "task_id": task, "score": score, **fields})


@pytest.fixture
def ledger(tmp_path):
    with Ledger(tmp_path) as opened:
        yield opened


def test_a_rounds_costs_add_up_to_the_score_that_it_lost(ledger):
    # A fault left the second task with one run, which so weighs as much as the first task's two.
    runs = [run("a0", "a", 0), run("a1", "a", 0.5), run("b0", "b", 0), run("c0", "c", 1)]
    blamed = {"one": "a0", "two": "a0", "three": "a1", "in no mode": "a1"}
    members = {"loop": ("one", "three"), "stall": ("two",)}
    rounds = [
        records.Round(
            campaign=1,
            number=number,
            harness=SEED,
            epoch=1,
            search=1.25 / 3,
            validation=0,
            diagnosed=number == 1,
            rollouts=tuple(each.id for each in runs),
        )
        for number in (1, 2)
    ]
    ledger.add(
        *runs,
        run("of a trial", "c", 0, draw="pairs-x"),
        *(finding(name, "a", name).model_copy(update={"rollout": of}) for name, of in blamed.items()),
        *(mode(n, 1, 1, "").model_copy(update={"findings": f, "label": "Alike"}) for n, f in members.items()),
        *rounds,
    )
    query = "SELECT round, label, round(12 * points), runs, latest FROM mode_costs ORDER BY ALL"
    assert ledger.query(query).rows == (
        (1, "Alike (loop)", 200, 2, True),
        (1, "Alike (stall)", 100, 1, True),
        (1, "Unexplained (in no mode)", 400, 1, True),
        (2, "Not diagnosed", 700, 3, False),
    )
    recorded = ledger.read(records.Mode)
    next_round = build_modes(recorded, ledger.read(records.Finding), recorded, 1, 2)
    assert [each.label for each in next_round] == ["Alike (loop)", "Alike (stall)"]

    ledger.add(
        records.Correction(id="m", campaign=1, kind="merge", subject="stall", to_mode="loop", author="A")
    )
    assert ledger.query(query).rows[0] == (1, "Alike", 300, 2, True)


def test_p_is_the_share_of_all_shuffles_in_which_some_task_falls_as_clearly(ledger):
    rng = random.Random(3)
    tasks = {
        f"t{n}": [[int(rng.random() < p) for _ in range(rng.randint(2, 4))] for p in (0.8, 0.3)]
        for n in range(4)
    }

    def shuffles(before, after):
        """The passes that fall to the earlier side, in each way of choosing its runs."""
        return [sum(chosen) for chosen in itertools.combinations(before + after, len(before))]

    def tail(task, passes):
        ways = shuffles(*tasks[task])
        return Fraction(sum(each >= passes for each in ways), len(ways))

    runs = [
        imported_run(arm, task, repeat, score)
        for task, sides in tasks.items()
        for arm, scores in zip("AB", sides, strict=True)
        for repeat, score in enumerate(scores)
    ]
    ledger.add(*diagnosis_records({"A": None, "B": "A"}, [*runs, imported_run("B", "t0", 9, None)]))
    found = ledger.query("SELECT task_id, p_alone, p FROM regressions").rows
    fell = {task for task, (a, b) in tasks.items() if sum(a) / len(a) > sum(b) / len(b)}
    assert len(fell) > 1 and {task for task, *_ in found} == fell
    for task, alone, p in found:
        seen, quiet = tail(task, sum(tasks[task][0])), 1
        for other, sides in tasks.items():
            quiet *= Fraction(sum(tail(other, k) > seen for k in shuffles(*sides)), len(shuffles(*sides)))
        assert (alone, p) == pytest.approx((float(seen), float(1 - quiet)))


def test_replays_are_compared_in_pairs_and_a_singled_out_task_on_its_new_runs(ledger):
    def pairs(task, *scores, **fields):
        for n, (before, after) in enumerate(scores):
            yield run(f"{task}{n}", task, before, harness="old-1", **fields)
            yield run(f"{task}{n}'", task, after, harness="new-1", source=f"{task}{n}", **fields)

    def apart(side, draw, score):
        return (run(f"{side}{draw}{n}", "apart", score, harness=side, draw=draw) for n in range(2))

    runs = [
        *pairs("broken", *[(1, 0)] * 5, (1, 1)),
        *pairs("mixed", (1, 0), (1, 0), (0, 1)),
        *pairs("same", (1, 1), (0, 0)),
        *pairs("held out", *[(1, 0)] * 5, split="validation"),
        *apart("old-1", "search", 0),
        *apart("old-1", "pairs-x-survey", 1),
        *apart("new-1", "search", 0),
    ]
    ledger.add(*attempt_records(1, runs))
    query = "SELECT task_id, paired, runs_before, round(p_alone, 4), beyond_noise FROM regressions ORDER BY p"
    assert ledger.query(query).rows == (
        ("broken", True, 6, 0.0313, True),
        ("apart", False, 2, 0.1667, False),
        ("mixed", True, 3, 0.5, False),
    )


@pytest.mark.slow
def test_noise_alone_often_lowers_some_task_and_is_seldom_called_more(ledger):
    trials = [gated_trial(number, tasks=12, repeats=5, restores=0.9) for number in range(1, 31)]
    ledger.add(*itertools.chain(*trials), *independent_arms(30, tasks=12, repeats=5))
    any_fall, alarms, _ = count_alarms(ledger)
    assert any_fall >= 30 and alarms <= 0.05 * 60
