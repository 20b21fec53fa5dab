"""Simulated runs for the replay gate's real code: a harness is a pass rate for each task.

A patch fires in some of a task's runs, at a point where the chances are `before`, and makes them `after`.
"""

import random
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from harvest.gates.pairs import PairedRuns
from harvest.records import Task
from harvest.rollout.runner import RolloutRequest
from ledger.records import Usage
from ledger.replays import spare_runs


class Trigger(NamedTuple):
    share: float
    before: float
    after: float
    steps_saved: int = 0


@dataclass(frozen=True, eq=False)
class Run:
    harness: str
    task_id: str
    draw: str
    repeat: int
    score: float
    steps: int = 10
    source: object = None
    usage: Usage = field(default_factory=Usage)


@dataclass
class Simulation:
    """A `Player`. `restores` is the chance that a recorded state comes back."""

    tasks: list[Task]
    rates: dict[str, dict[str, float]]
    rng: random.Random
    restores: float = 1.0
    repeats: int = 3
    triggers: dict[str, dict[str, Trigger]] = field(default_factory=dict)
    live: Counter = field(default_factory=Counter)

    def __post_init__(self):
        self.runs, self.fired, self.lost = {}, {}, set()
        half = len(self.tasks) // 2
        self.search, self.validation = self.tasks[:half], self.tasks[half:]

    def add_patch(self, name, base, triggers):
        self.triggers[name] = triggers
        moved = {task: each.share * (each.after - each.before) for task, each in triggers.items()}
        self.rates[name] = {task: rate + moved.get(task, 0) for task, rate in self.rates[base].items()}

    def baseline(self, harness, only=None):
        counts = [(task, self.repeats) for task in self.search] + [(task, 1) for task in self.validation]
        return {
            task.id: self.run([RolloutRequest(harness, task, "search", n) for n in range(count)])
            for task, count in counts
            if only is None or task.id in only
        }

    def pairs(self, base, candidate, baseline, draw_suffix=""):
        stored = [run for run in self.runs.values() if run and run.harness == base]
        spare = spare_runs(stored, [run for task in self.validation for run in baseline[task.id] if run])
        draw = f"pairs-{candidate}{draw_suffix}"
        return PairedRuns(
            self, base, candidate, draw, self.search, self.validation, baseline, spare, draw_suffix
        )

    def replay(self, requests):
        return ["changed" if self._fires(request) else "unchanged" for request in requests]

    def was_restored(self, request):
        return _key(request) not in self.lost

    def run(self, requests):
        for request in requests:
            if (key := _key(request)) not in self.runs:
                self.runs[key] = self._play(request)
        return [self.runs[_key(request)] for request in requests]

    def _fires(self, request):
        """Whether the patch fires in a recorded run, drawn by Bayes' rule from how that run ended."""
        if (key := (request.harness, request.source)) not in self.fired:
            source = request.source
            share, before, *_ = self.triggers[request.harness].get(source.task_id, (0, 0))
            rate = self.rates[source.harness][source.task_id]
            chance = before / max(rate, 1e-9) if source.score else (1 - before) / max(1 - rate, 1e-9)
            self.fired[key] = self.rng.random() < share * chance
        return self.fired[key]

    def _play(self, request):
        key, task = _key(request), request.task.id
        if request.source and not self._fires(request):
            return Run(*key, request.source.score, request.source.steps, request.source)
        self.live[request.harness] += 1
        trigger = self.triggers.get(request.harness, {}).get(task)
        if request.source and self.rng.random() >= self.restores:
            self.lost.add(key)
            return None
        rate = trigger.after if request.source else self.rates[request.harness][task]
        saved = (
            trigger.steps_saved if trigger and (request.source or self.rng.random() < trigger.share) else 0
        )
        return Run(*key, float(self.rng.random() < rate), 10 - saved, request.source)


def _key(request):
    return request.harness, request.task.id, request.draw, request.repeat


def trigger_for(old, new, rng):
    """A trigger that takes a task's rate from `old` to `new`. A helpful one fires mostly in failing runs."""
    if new < old:
        return Trigger(1, old, new)
    before = old * rng.uniform(0.2, 0.6)
    # The runs in which it does not fire must still be able to give the task its rate.
    share = max(rng.uniform(0.6, 1) * (1 - old), (new - old)) / (1 - before)
    return Trigger(share, before, before + (new - old) / max(share, 1e-9))


def placebo_for(rate, rng):
    """A trigger that fires where a run is going badly, and leaves its chances as they were."""
    return trigger_for(rate, rate, rng)
