"""Tells the Engineer what a replay of its draft found."""

import difflib
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from harvest.formatting import counted
from harvest.models.prompting import clipped
from harvest.rollout.replay.difference import Difference
from harvest.rollout.replay.offline import Replayed
from ledger.records import Rollout

MAX_TASKS = 80
MAX_DIFFERENCES = 4
MAX_DIFFERENCE_CHARS = 2500


def summarise_replay(found: Sequence[tuple[Rollout, Replayed]], *, scores_hidden: bool) -> str:
    """Count the runs that change, list them by task, and show a few differences, a crash first."""
    changed = [(run, each.difference) for run, each in found if each.outcome == "changed" and each.difference]
    crashes = [(run, difference) for run, difference in changed if "(crashes)" in difference.new]
    lines = [f"The draft changes {len(changed)} of {counted(len(found), 'recorded run')}."]
    if changed and not scores_hidden:
        lines.append(f"Of those, {sum(run.score == 1 for run, _ in changed)} had passed.")
    if crashes:
        lines.append(f"It crashes in {len(crashes)}.")
    unusable = Counter(each.reason for _, each in found if each.outcome == "unreplayable")
    lines += [f"Not replayed, as {why}: {counted(count, 'run')}." for why, count in unusable.most_common(3)]
    by_task = {task: list(runs) for task, runs in groupby(changed, lambda each: each[0].task_id)}
    for task, runs in list(by_task.items())[:MAX_TASKS]:
        notes = (f"{at}" if scores_hidden else f"{at} (it had scored {run.score:g})" for run, at in runs)
        lines.append(f"- {task}: {'; '.join(notes)}")
    examples = [*crashes[:1], *(runs[0] for runs in by_task.values() if runs[0] not in crashes)]
    distinct: dict[str, str] = {}
    for run, at in examples[:MAX_TASKS]:
        distinct.setdefault(_diff(at), f"{run.task_id}, {at}")
    lines += [f"\n{place}:\n{diff}" for diff, place in distinct.items()][:MAX_DIFFERENCES]
    return "\n".join(lines)


def _diff(difference: Difference) -> str:
    old, new = difference.old.splitlines(), difference.new.splitlines()
    lines = difflib.unified_diff(old, new, "recorded", "draft", n=1, lineterm="")
    return clipped("\n".join(lines), MAX_DIFFERENCE_CHARS)
