"""Chooses the runs to learn from. Every training set is read through `SearchRuns`."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, pstdev

from gaft import Run
from harvest.records import digest
from harvest.report.export import read_exportable_run
from harvest.rollout.ordering import domains_in_turn
from harvest.training.examples import Example, examples_of
from ledger.records import Rollout


@dataclass(frozen=True)
class SearchRuns:
    """Reads the runs that an export would hold, and counts the others by reason."""

    state: Path
    tasks: Set[str]
    """Those that no split holds out."""
    other_models: Collection[str] = ()
    """The names under which the harness calls a model that is not its backbone."""
    left_out: Counter[str] = field(default_factory=Counter)

    def read(self, rollouts: Iterable[Rollout], *, judged: bool) -> list[tuple[Rollout, Run]]:
        found = []
        for rollout in rollouts:
            if isinstance(run := read_exportable_run(rollout, self.tasks, self.state, judged), str):
                self.left_out[run.partition(" (--")[0]] += 1  # the hint is for `export`
            else:
                found.append((rollout, run))
        return found

    def successes(self, rollouts: Iterable[Rollout], limit: int | None, *, ranking: bool) -> list[Example]:
        """Return the examples of each task's shortest verified successes, as longer ones hold detours.

        With `ranking`, only the calls that ranked options count. Identical runs count once.
        """
        by_task = defaultdict[str, list[tuple[int, list[Example]]]](list)
        for rollout, run in self.read((each for each in rollouts if each.score == 1), judged=False):
            calls = examples_of(run, rollout.id, self.other_models)
            if examples := [each for each in calls if each.complete and (each.options or not ranking)]:
                by_task[rollout.task_id].append((rollout.steps, examples))
            else:
                self.left_out[f"with no recorded {'choice among options' if ranking else 'model call'}"] += 1
        kept: dict[str, list[Example]] = {}
        for task, runs in sorted(by_task.items()):
            fewest = min(steps for steps, _ in runs)
            for steps, examples in runs:
                if steps > fewest:
                    self.left_out["longer than another success on their task"] += 1
                elif kept.setdefault(digest(task, [*map(_content, examples)]), examples) is not examples:
                    self.left_out["the same as another run"] += 1
        chosen = domains_in_turn(kept.values(), lambda examples: examples[0].task_id)[:limit]
        return [example for examples in chosen for example in examples]

    def advantages(
        self, rollouts: Sequence[Rollout], rewards: Mapping[str, float], *, ranking: bool
    ) -> list[Example]:
        """Return the examples of the runs whose reward differs from their task's mean, with advantages."""
        groups = defaultdict[str, list[float]](list)
        for rollout in rollouts:
            groups[rollout.task_id].append(rewards[rollout.id])
        examples = []
        informative = (each for each in rollouts if len(set(groups[each.task_id])) > 1)
        for rollout, run in self.read(informative, judged=True):
            group = groups[rollout.task_id]
            advantage = (rewards[rollout.id] - fmean(group)) / pstdev(group)
            for each in examples_of(run, rollout.id, self.other_models, with_refused=True):
                if each.options or not ranking:
                    # Of a ranking only the first choice is known, and not where the reply ended.
                    complete = each.complete and not each.options
                    examples.append(each.model_copy(update={"advantage": advantage, "complete": complete}))
        return examples


def hold_out(examples: Sequence[Example], share: float) -> tuple[list[Example], list[Example]]:
    """Split examples by task into those to train on, and about `share` of the tasks to measure the loss."""
    tasks = sorted({example.task_id for example in examples}, key=digest)
    held = set(tasks[: round(share * len(tasks))])
    return [e for e in examples if e.task_id not in held], [e for e in examples if e.task_id in held]


def _content(example: Example) -> tuple[object, ...]:
    """Return what two runs must share to be the same. Their frames' files always differ."""
    texts = [part for turn in example.turns for part in turn.parts if isinstance(part, str)]
    return example.system, texts, example.query, example.options, example.answer
