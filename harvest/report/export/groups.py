"""Groups repeated runs of a task, and gives each its advantage over the others."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean, pstdev

from harvest.records import digest
from harvest.report.export.rows import AdvantageRow, ChatRow
from ledger.records import Rollout


def group_repeats(rollouts: Sequence[Rollout]) -> list[list[Rollout]]:
    """Group rollouts, in the ledger's order, by task, harness and settings. An edited task starts anew."""
    tasks: dict[tuple[object, ...], list[list[Rollout]]] = defaultdict(lambda: [[]])
    for run in rollouts:
        groups = tasks[run.harness, run.setting, run.epoch, run.domain, run.task_id, run.judge]
        # The same draw and repeat come again only after the task was edited.
        if any((other.draw, other.repeat) == (run.draw, run.repeat) for other in groups[-1]):
            groups.append([])
        groups[-1].append(run)
    return [group for groups in tasks.values() for group in groups]


def advantage_rows(runs: Sequence[Sequence[ChatRow]]) -> Iterator[AdvantageRow]:
    """Add its advantage to the rows of each run of a group whose scores are not all equal."""
    scores = [run[0].provenance.score for run in runs]
    mean, spread = fmean(scores), pstdev(scores)
    name = digest(sorted(run[0].provenance.rollout for run in runs))
    for run, score in zip(runs, scores, strict=True):
        for segment in run:
            yield AdvantageRow(
                **dict(segment),
                group=name,
                group_size=len(runs),
                reward=score,
                advantage=score - mean,
                normalised_advantage=(score - mean) / spread,
            )
