"""Pairs the incumbent's runs with runs of a candidate, playing live only what the candidate changes.

A changed run is continued from the point of difference, and never run again from its start: changed runs are
mostly failures, and a new run of any harness passes some of those. So where one run of a task cannot be
continued, the whole task gets independent runs.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Protocol

from harvest.records import Task, digest
from harvest.rollout.runner import RolloutRequest
from harvest.scoring import paired_change, scores_of
from ledger.records import Rollout
from ledger.replays import PAIRS_DRAW, RENEWED_DRAW, REPLAY_DRAW, ReplayOutcome

PROBES = 6
"""So many runs are continued first, to learn whether the environment's states come back."""
NEARLY_ALL = 0.9
Plan = Literal["continue", "fresh pairs", "independent"]


class Player(Protocol):
    """Gives the rollouts for pairs. Asking again costs nothing."""

    def run(self, requests: Sequence[RolloutRequest]) -> list[Rollout | None]:
        """Return each rollout, or None after faults or where the state of its source did not come back."""

    def replay(self, requests: Sequence[RolloutRequest]) -> list[ReplayOutcome]:
        """Replay each request's source with no environment and no model."""

    def was_restored(self, request: RolloutRequest) -> bool:
        """Return False if `run` could not bring back the state of the request's source."""


class Pair(NamedTuple):
    """A run of the incumbent and one of the candidate. None is a run that faults left without a score."""

    before: Rollout | None
    after: Rollout | None

    @property
    def change(self) -> float:
        return paired_change(scores_of([self.before]), scores_of([self.after]))


@dataclass(eq=False)
class PairedRuns:
    """Replays the incumbent's baseline with the candidate, and then makes pairs as a gate asks for them."""

    player: Player
    incumbent: str
    candidate: str
    fresh_draw: str
    search: Sequence[Task]
    validation: Sequence[Task]
    baseline: Mapping[str, Sequence[Rollout | None]]
    spare: Mapping[str, Rollout] = field(default_factory=dict)
    """For validation tasks, a run of the incumbent that is not in its baseline."""
    draw_suffix: str = ""
    """Ends the draws of the candidate's runs in the survey. A second trial gets new runs by it."""

    def __post_init__(self) -> None:
        self.tasks = {task.id: task for task in (*self.search, *self.validation)}
        self._in_search = {task.id for task in self.search}
        self.surveyed: dict[str, list[Pair]] = {}
        """For each task so far, a pair for each run of the baseline."""
        self.fresh: dict[str, list[Pair]] = {task: [] for task in self.tasks}
        """Pairs of which neither run had been seen before."""
        self._fresh_count = Counter[str]()
        self._plan: Plan | None = None
        self.independent: set[str] = set()
        """The tasks on which the candidate's runs begin from the start."""
        self._replay_baseline()
        if self.changes_nearly_all:
            self._compare_with_spare_runs()
            self._replay_baseline()

    @property
    def changes_nearly_all(self) -> bool:
        """Whether the candidate leaves so few runs alone that it cannot have picked by how they ended."""
        return self.outcomes["unchanged"] <= (1 - NEARLY_ALL) * self.outcomes.total()

    @property
    def affected(self) -> list[str]:
        """The tasks that the candidate may have changed."""
        return [task for task in self.tasks if task in self._changed or task in self.independent]

    @property
    def fresh_count(self) -> int:
        """The number of fresh pairs that have been begun."""
        return self._fresh_count.total()

    def survey(self, tasks: Collection[str]) -> None:
        """Add these tasks to `surveyed`."""
        self._plan = self._plan or self._choose_plan()
        wanted = [task for task in self.tasks if task in tasks and task not in self.surveyed]
        # One run of each task goes first, so that little is lost where a state does not come back.
        for part in (slice(0, 1), slice(1, None)):
            continued = (task for task in wanted if task not in self.independent)
            self._continue([request for task in continued for request in self._changed.get(task, [])[part]])
        replays = [each for task in wanted if task not in self.independent for each in self._replays[task]]
        for request, run in zip(replays, self.player.run(replays), strict=True):
            self.surveyed.setdefault(request.task.id, []).append(Pair(request.source, run))
        for task in (task for task in wanted if task not in self.independent):
            self.surveyed.setdefault(task, []).extend(
                Pair(None, None) for run in self.baseline[task] if not run
            )
        self._survey_independently([task for task in wanted if task in self.independent])

    def run_fresh(self, tasks: Sequence[str]) -> list[Pair | None]:
        """Add a pair for each of these tasks to `fresh`. None is one that could not be completed."""
        firsts = []
        for task in tasks:
            firsts.append(self._request(self.incumbent, task, self._fresh_count[task], self.fresh_draw))
            self._fresh_count[task] += 1
        apart = [first for first in firsts if first.task.id in self.independent]
        requests = [each for first in apart for each in (first, replace(first, harness=self.candidate))]
        requests += [first for first in firsts if first not in apart]
        runs = self.player.run(requests)
        pairs = {_slot(first): Pair(*runs[2 * n : 2 * n + 2]) for n, first in enumerate(apart)}
        replays = [self._replay_of(run, self.fresh_draw) for run in runs[2 * len(apart) :] if run]
        for request, run in zip(replays, self.player.run(replays), strict=True):
            if self.player.was_restored(request):
                pairs[_slot(request)] = Pair(request.source, run)
        for first in firsts:
            if pair := pairs.get(_slot(first)):
                self.fresh[first.task.id].append(pair)
            else:
                self.independent.add(first.task.id)
        return [pairs.get(_slot(first)) for first in firsts]

    def renew_validation(self) -> None:
        """Replace the candidate's changed validation runs in `surveyed`, whose luck helped to select it."""
        draw, wanted = RENEWED_DRAW + digest(self.fresh_draw)[:10], []
        for task in (task.id for task in self.validation):
            first = self.surveyed[task][0].after
            if first and not first.source:
                wanted.append(self._request(self.candidate, task, first.repeat, draw))
            elif task in self._changed:
                wanted.append(replace(self._changed[task][0], draw=draw))
        for request, run in zip(wanted, self.player.run(wanted), strict=True):
            if run:
                self.surveyed[request.task.id][0] = self.surveyed[request.task.id][0]._replace(after=run)

    def all_pairs(self, task: str) -> list[Pair]:
        return [*self.surveyed.get(task, ()), *self.fresh[task]]

    def changes(self, task: str) -> list[float]:
        return [pair.change for pair in self.all_pairs(task)]

    def _replay_baseline(self) -> None:
        self._replays = {
            task: [self._replay_of(run) for run in self.baseline[task] if run] for task in self.tasks
        }
        self._changed: dict[str, list[RolloutRequest]] = {}
        self.outcomes, self.independent = Counter[ReplayOutcome](), set()
        requests = [request for each in self._replays.values() for request in each]
        for request, outcome in zip(requests, self.player.replay(requests), strict=True):
            self.outcomes[outcome] += 1
            if outcome == "changed":
                self._changed.setdefault(request.task.id, []).append(request)
            elif outcome == "unreplayable":
                self.independent.add(request.task.id)

    def _compare_with_spare_runs(self) -> None:
        """Take other validation runs than the baseline's, playing those that are missing.

        With no ties, the baseline's luck would steer the decisions, and the reported gain would flatter.
        """
        missing = [task.id for task in self.validation if task.id not in self.spare]
        requests = [self._request(self.incumbent, task, 0, f"{PAIRS_DRAW}spare") for task in missing]
        runs = {**self.spare, **dict(zip(missing, self.player.run(requests), strict=True))}
        self.baseline = {**self.baseline, **{task.id: [runs[task.id]] for task in self.validation}}

    def _choose_plan(self) -> Plan:
        """Continue a few runs, and choose the way of pairing that should take the fewest live episodes."""
        changed = {task: each for task, each in self._changed.items() if task not in self.independent}
        unreplayable, changed_runs = self._count_runs(self.independent), sum(map(len, changed.values()))
        costs: dict[Plan, float] = {
            "continue": changed_runs + 2 * unreplayable,
            "fresh pairs": 2 * self._count_runs(self.affected),
            "independent": self._count_runs(self.tasks),
        }
        if changed and costs["continue"] <= costs["independent"]:
            probed = list(changed)[:: max(1, len(changed) // PROBES)][:PROBES]
            self._continue([changed[task][0] for task in probed])
            lost = len(self.independent.intersection(probed)) / len(probed)
            costs["continue"] += lost * (len(changed) + 2 * self._count_runs(changed) - changed_runs)
        plan = min(costs, key=costs.__getitem__)
        self.independent |= {"continue": set(), "fresh pairs": set(changed), "independent": set(self.tasks)}[
            plan
        ]
        return plan

    def _continue(self, requests: Sequence[RolloutRequest]) -> None:
        self.player.run(requests)
        self.independent |= {each.task.id for each in requests if not self.player.was_restored(each)}

    def _survey_independently(self, tasks: Sequence[str]) -> None:
        """Run the candidate from the start, and the incumbent too on a task that was singled out."""
        singled_out = self._plan != "independent"
        slots = [(task, repeat) for task in tasks for repeat in range(len(self.baseline[task]))]
        requests = []
        for task, repeat in slots:
            if singled_out:
                requests.append(self._request(self.incumbent, task, repeat, f"{self.fresh_draw}-survey"))
            requests.append(self._request(self.candidate, task, repeat, f"search{self.draw_suffix}"))
        runs = iter(self.player.run(requests))
        for task, repeat in slots:
            before = next(runs) if singled_out else self.baseline[task][repeat]
            self.surveyed.setdefault(task, []).append(Pair(before, next(runs)))

    def _count_runs(self, tasks: Collection[str]) -> int:
        return sum(len(self.baseline[task]) for task in tasks)

    def _request(self, harness: str, task: str, repeat: int, draw: str) -> RolloutRequest:
        split: Literal["search", "validation"] = "search" if task in self._in_search else "validation"
        return RolloutRequest(harness, self.tasks[task], split, repeat, draw)

    def _replay_of(self, source: Rollout, draw: str = "") -> RolloutRequest:
        # A draw of its own, so that a part of these runs is never topped up with independent ones.
        draw = draw or REPLAY_DRAW + digest(source.harness, source.draw)[:10] + self.draw_suffix
        return replace(self._request(self.candidate, source.task_id, source.repeat, draw), source=source)


def _slot(request: RolloutRequest) -> tuple[str, int]:
    return request.task.id, request.repeat
