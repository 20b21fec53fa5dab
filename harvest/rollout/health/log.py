"""An epoch's runs in the order in which they ended."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile

from harvest.budget import Budget
from harvest.rollout.health.surprise import PassRates
from harvest.rollout.health.symptoms import Source, Symptom
from ledger.breakages import Breakage
from ledger.records import CONTROL, Rollout

RECENT_RUNS = 200
"""Symptoms are looked for in so many of the latest runs, and in those that are asked for."""
MIN_RUNS = 3
"""Fewer runs than this are no sign of anything."""

Scope = str | None
"""A domain, or None for all domains."""


class RunLog:
    """Holds the runs that stand, with the control runs, and reads their symptoms when they are needed."""

    def __init__(
        self,
        runs: Iterable[Rollout],
        read_symptoms: Callable[[Rollout], tuple[Symptom, ...]],
        budget: Budget,
    ) -> None:
        self.campaign, self._opened_at = budget.campaign, budget.opened_at
        self.last_breakage: Breakage | None = None
        self._replaced: set[tuple[str, str, str, int]] = set()
        self.new: set[str] = set()
        """The runs that ended since scores were last handed out."""
        self.rates, self._read_symptoms = PassRates(), read_symptoms
        self._by_scope: dict[Scope, list[Rollout]] = defaultdict(list, {None: []})
        self._symptoms: dict[str, tuple[Symptom, ...]] = {}
        for run in runs:
            self.add(run)

    def add(self, run: Rollout) -> None:
        self._by_scope[None].append(run)
        self._by_scope[run.domain].append(run)
        self.rates.add(run)

    def remove(self, breakage: Breakage) -> None:
        ids, self.last_breakage = set(breakage.rollouts), breakage
        for run in self.runs():
            if run.id in ids:
                self.rates.add(run, -1)
                if not (breakage.paused or run.score):
                    self._replaced.add(_slot(run))
        for runs in self._by_scope.values():
            runs[:] = [run for run in runs if run.id not in ids]

    def scopes(self) -> list[Scope]:
        """List None, and then each domain if there are several."""
        return list(self._by_scope) if len(self._by_scope) > 2 else [None]

    def runs(self, scope: Scope = None) -> list[Rollout]:
        return self._by_scope[scope]

    def last_failures(self, scope: Scope) -> list[Rollout]:
        """Return the runs since the last one that passed."""
        return list(takewhile(lambda run: run.score == 0, reversed(self.runs(scope))))[::-1]

    def failed_twice(self, runs: Sequence[Rollout]) -> bool:
        """Whether most of these failed runs took the place of runs that a passing glitch was blamed for."""
        scored = [_slot(run) in self._replaced for run in runs if run.draw != CONTROL]
        return 2 * sum(scored) > len(scored)

    def never_passed(self, scope: Scope) -> bool:
        return len(self.last_failures(scope)) == len(self.runs(scope))

    def awaits_repair(self, scope: Scope) -> bool:
        """Whether the scope caused the last pause, and no run of it has passed since."""
        if (last := self.last_breakage) is None or not last.paused or last.domain != scope:
            return False
        since = list(takewhile(lambda run: run.recorded_at > last.recorded_at, reversed(self.runs(scope))))
        return not any(run.score for run in since) and len(since) <= RECENT_RUNS

    def is_of_this_command(self, run: Rollout) -> bool:
        return run.recorded_at > self._opened_at

    def symptoms(self, run: Rollout) -> tuple[Symptom, ...]:
        if run.id not in self._symptoms:
            self._symptoms[run.id] = () if run.score else self._read_symptoms(run)
        return self._symptoms[run.id]

    def is_clean(self, run: Rollout) -> bool:
        """Whether the run passed, or failed in an ordinary way."""
        return all(symptom.source is Source.ORDINARY_FAILURE for symptom in self.symptoms(run))

    def commonest_symptom(self, runs: Sequence[Rollout]) -> tuple[Symptom, int] | None:
        """Return the symptom that best sets these runs apart from other failures, and how many show it."""
        ids = {run.id for run in runs}
        others = [run for run in self.runs()[-RECENT_RUNS:] if run.score == 0 and run.id not in ids]
        usual = Counter(symptom for run in others for symptom in self.symptoms(run))
        counts = Counter(symptom for run in runs for symptom in self.symptoms(run))
        telling = [
            (symptom, count)
            for symptom, count in counts.items()
            if (
                2 * count > len(runs) and 2 * usual[symptom] < len(others)
                if symptom.source is Source.ORDINARY_FAILURE
                else 2 * count > len(runs) or count >= MIN_RUNS
            )
        ]
        return max(telling, key=lambda each: each[1], default=None)


def _slot(run: Rollout) -> tuple[str, str, str, int]:
    return run.harness, run.task_id, run.draw, run.repeat


def count_tasks(runs: Sequence[Rollout]) -> int:
    return len({run.task_id for run in runs})
