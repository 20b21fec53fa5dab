"""Simulated comparisons in a ledger, to count what the `regressions` view calls beyond noise."""

import random

from harvest.config import SearchSettings
from harvest.gates.replay import replay_gate
from harvest.records import Task
from ledger.imports import ImportedArm, ImportedRun, RunImport
from ledger.records import CheckResult, Patch, Plan
from ledger.trials import TrialRuns
from support.ledgers import rollouts
from support.simulated import Simulation, Trigger, placebo_for

ROLLOUT = next(rollouts("local:small"))
HARMED = "0"


def pass_rates(tasks, rng, harm):
    """A third of the tasks always fail, a third always pass, and the rest are flaky."""
    rates = {str(n): rng.choice([0, 1, rng.uniform(0.1, 0.9)]) for n in range(tasks)}
    return rates | ({HARMED: 1} if harm else {})


def attempt_records(number, runs):
    """An attempt whose trial had these runs, of the harnesses `old-N` and `new-N`."""
    words = dict.fromkeys(("title", "mechanism", "change"), f"Patch {number}")
    empty = dict.fromkeys(("modes", "locations", "predictions"), ())
    return [
        Plan(attempt=number, campaign=1, round=1, base=f"old-{number}", **words, **empty),
        Patch(attempt=number, revision=1, harness=f"new-{number}", diff=""),
        *runs,
        TrialRuns(attempt=number, rollouts=tuple(run.id for run in runs)),
    ]


def gated_trial(number, tasks, repeats, restores=1.0, harm=False):
    """Put a patch through the real default gate. It cures a few tasks, and leaves the others' chances alone.

    With `harm`, it also breaks one task that always passed.
    """
    rng, old, new = random.Random(number), f"old-{number}", f"new-{number}"
    rates = pass_rates(2 * tasks, rng, harm)
    triggers = {name: placebo_for(rate, rng) for name, rate in rates.items() if 0 < rate < 1}
    triggers |= {name: Trigger(1, 0, 1) for name, rate in rates.items() if not rate and rng.random() < 0.2}
    world = Simulation([Task(name, name, "") for name in rates], {old: rates}, rng, restores, repeats)
    baseline = world.baseline(old)
    world.add_patch(new, old, triggers | ({HARMED: Trigger(1, 1, 0)} if harm else {}))
    pairs = world.pairs(old, new, baseline)
    replay_gate(pairs, (), lambda: CheckResult(gate="behaviour", passed=True, reason=""), SearchSettings())
    played = {run for task in world.search for pair in pairs.all_pairs(task.id) for run in pair if run}

    def name(run):
        return run and f"{run.harness}/{run.task_id}/{run.draw}/{run.repeat}"

    kept = ("harness", "task_id", "draw", "repeat", "score")
    updates = [
        {"id": name(run), "source": name(run.source), **{key: getattr(run, key) for key in kept}}
        for run in sorted(played, key=name)
    ]
    return attempt_records(number, [ROLLOUT.model_copy(update=each) for each in updates])


def imported_run(arm, task, repeat, score):
    unknown = dict.fromkeys(("instruction", "feasible", "max_steps", "error"))
    words = dict.fromkeys(("domain", "status", "ending", "path", "ended_by", "stop_reason"), "x")
    place = {"id": f"{arm}/{task}/{repeat}", "campaign": 1, "arm": arm, "task_id": task, "repeat": repeat}
    return ImportedRun(**place, score=score, steps=0, episode=1, **unknown, **words)


def diagnosis_records(baselines, runs):
    arms = tuple(
        ImportedArm(name=name, model=None, settings="", baseline=of) for name, of in baselines.items()
    )
    return [RunImport(id=1, content="", analyst="builtin", warnings=(), suspicions=(), arms=arms), *runs]


def independent_arms(comparisons, tasks, repeats, harm=False):
    """A diagnosis of so many pairs of arms with the same chances. With `harm`, one task breaks in each."""
    rng, baselines, runs = random.Random(0), {}, []
    for number in range(comparisons):
        rates, old, new = pass_rates(tasks, rng, harm), f"old-{number}", f"new-{number}"
        baselines |= {old: None, new: old}
        for arm, chances in ((old, rates), (new, rates | ({HARMED: 0} if harm else {}))):
            runs += [
                imported_run(arm, task, repeat, float(rng.random() < rate))
                for task, rate in chances.items()
                for repeat in range(repeats)
            ]
    return diagnosis_records(baselines, runs)


def count_alarms(reader):
    """Count the comparisons with any fall, with one beyond noise, and with the harmed task beyond noise."""
    counts = (f"count(DISTINCT coalesce(title, arm)) FILTER ({condition})" for condition in _CONDITIONS)
    return reader.query(f"SELECT {', '.join(counts)} FROM regressions").rows[0]


_CONDITIONS = ("true", "beyond_noise", f"beyond_noise AND task_id = '{HARMED}'")
