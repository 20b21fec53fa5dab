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
    """Return the round's modes, largest first. A new one needs two tasks; a known one stays at any size."""
    unassigned = {finding.id: finding for finding in findings}
    known = {mode.id: mode for mode in earlier}
    emptied = [
        mode.model_copy(update={"findings": ()}) for mode in known.values() if mode.campaign == campaign
    ]
    modes: dict[str, Mode] = {}
    for group in [*groups, *emptied]:
        if group.id in modes:
            continue
        members = [unassigned[name] for name in dict.fromkeys(group.findings) if name in unassigned]
        members = [finding for finding in members if finding.category == group.category]
        tasks = tuple(sorted({finding.task_id for finding in members}))
        if len(tasks) >= MIN_TASKS or group.id in known:
            description = group.model_dump(include=set(Grouping.model_fields) - {"findings"})
            ids = tuple(unassigned.pop(finding.id).id for finding in members)
            modes[group.id] = Mode(**description, findings=ids, tasks=tasks, campaign=campaign, round=round)
    return sorted(modes.values(), key=lambda mode: (-len(mode.tasks), -len(mode.findings), mode.id))
