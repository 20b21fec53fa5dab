"""Turns any Clusterer's groups into modes, by the rules that hold for all of them."""

from collections.abc import Sequence

from ledger.records import Finding, Grouping, Mode

MIN_TASKS = 2


def build_modes(
    groups: Sequence[Grouping],
    findings: Sequence[Finding],
    earlier: Sequence[Mode],
    campaign: int,
    round: int,
) -> list[Mode]:
    """A new mode needs two tasks. A known one is recorded at any size, so that its shrinking shows."""
    free = {finding.id: finding for finding in findings}
    known = {mode.id: mode for mode in earlier}
    gone = [mode.model_copy(update={"findings": ()}) for mode in known.values() if mode.campaign == campaign]
    modes: dict[str, Mode] = {}
    for group in [*groups, *gone]:
        if group.id in modes:
            continue
        members = [free[name] for name in dict.fromkeys(group.findings) if name in free]
        members = [finding for finding in members if finding.category == group.category]
        tasks = tuple(sorted({finding.task_id for finding in members}))
        if len(tasks) >= MIN_TASKS or group.id in known:
            stated = group.model_dump(include=set(Grouping.model_fields) - {"findings"})
            ids = tuple(free.pop(finding.id).id for finding in members)
            modes[group.id] = Mode(**stated, findings=ids, tasks=tasks, campaign=campaign, round=round)
    return sorted(modes.values(), key=lambda mode: (-len(mode.tasks), -len(mode.findings), mode.id))
