"""Says why the Engineer has no idea for the failures that are left, and what would give it one."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from gaft import SignalKind
from harvest.formatting import counted
from harvest.roles.engineer import candidate_remedies
from harvest.roles.remedies import library_for
from harvest.roles.view import Brief

_MODEL = "A model as [roles] engineer can write a patch."


def explain_no_idea(brief: Brief, folder: Path, is_builtin: bool) -> Iterator[str]:
    """Yield a sentence or two on each kind of failure that is left. `folder` holds the harness."""
    if not brief.scores_hidden and not any(task.failures for task in brief.view.tasks):
        yield "Every search run passes. Harder search tasks, or more repeats, would give it failures."
    elif not is_builtin:
        yield "A more capable model as [roles] engineer or analyst, or more search tasks, may give it one."
    else:
        tasks: dict[str | None, set[str]] = defaultdict(set)
        for finding in brief.findings:
            tasks[finding.signal].add(finding.task_id)
        for signal in sorted(filter(None, tasks), key=lambda signal: (-len(tasks[signal]), signal)):
            kind, count = SignalKind(signal), counted(len(tasks[signal]), "task")
            yield f"On {count} the agent {kind.description}. {_advice_on(kind, brief, folder)}"
        if None in tasks or not tasks:
            where = f"On {counted(len(tasks[None]), 'task')} no" if tasks else "No"
            yield f"{where} signal explains the failure. That takes models as [roles] analyst and engineer."


def _advice_on(signal: SignalKind, brief: Brief, folder: Path) -> str:
    if untried := [each.name for each in candidate_remedies(brief, folder) if signal in each.signals]:
        return f"{untried[0]} fits, and is tried once two tasks fail in this way: add search tasks."
    used = [
        remedy.name
        for remedy in library_for(brief.view.environment).values()
        if signal in remedy.signals
        and (remedy.is_applied(folder, brief.rules) or not remedy.why_not_applicable(folder, brief.rules))
    ]
    if used:
        names = ", ".join(used)
        return f"Every remedy that fits is in the harness, or was rejected or turned down: {names}. {_MODEL}"
    return f"No remedy fits this harness. {_MODEL}"
