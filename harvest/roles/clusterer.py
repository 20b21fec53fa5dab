"""The built-in Cross-task Clusterer, and the rules by which any Clusterer's groups become modes."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from gaft import SignalKind
from harvest.roles.analyst import BETTER_BEHAVIOUR
from ledger.records import Finding, Grouping, Mode

MIN_TASKS = 2


class BuiltinClusterer:
    """A Clusterer that groups the findings that share a signal, whatever their categories."""

    def cluster(self, findings: Sequence[Finding], earlier: Sequence[Mode]) -> list[Grouping]:
        members: dict[SignalKind, list[Finding]] = defaultdict(list)
        for finding in findings:
            if finding.signal is not None:
                members[SignalKind(finding.signal)].append(finding)
        # The first release put the category before the signal in an id.
        by_size = sorted(earlier, key=lambda mode: len(mode.tasks))
        known = {mode.signal: mode.id for mode in by_size if mode.id.rpartition("/")[2] == mode.signal}
        return [
            Grouping(
                id=known.get(signal, signal.value),
                category=commonest_category(found),
                label=signal.label,
                mechanism=f"The agent {signal.description}, and the harness lets it.",
                membership_test=f"The run fails, and shows the {signal} signal from its decisive step on.",
                behavioural_target=BETTER_BEHAVIOUR[signal],
                signal=signal,
                findings=tuple(finding.id for finding in found),
            )
            for signal, found in members.items()
        ]


def commonest_category(findings: Sequence[Finding]) -> str:
    """Return the category that stands for a mode, whose findings may be of several."""
    return Counter(sorted(finding.category for finding in findings)).most_common(1)[0][0]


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
    emptied = [old.model_copy(update={"findings": ()}) for old in known.values() if old.campaign == campaign]
    modes: dict[str, Mode] = {}
    for group in [*groups, *emptied]:
        if group.id in modes:
            continue
        members = [unassigned[name] for name in dict.fromkeys(group.findings) if name in unassigned]
        tasks = tuple(sorted({finding.task_id for finding in members}))
        if len(tasks) >= MIN_TASKS or group.id in known:
            description = group.model_dump(include=set(Grouping.model_fields) - {"findings"})
            ids = tuple(unassigned.pop(finding.id).id for finding in members)
            modes[group.id] = Mode(**description, findings=ids, tasks=tasks, campaign=campaign, round=round)
    labelled = _with_distinct_labels(list(modes.values()))
    return sorted(labelled, key=lambda mode: (-len(mode.tasks), -len(mode.findings), mode.id))


def _with_distinct_labels(modes: Sequence[Mode]) -> list[Mode]:
    """Add its id to the label of each mode that shares one."""
    uses = Counter(mode.label.lower() for mode in modes)
    return [
        mode.model_copy(update={"label": f"{mode.label} ({mode.id})"})
        if uses[mode.label.lower()] > 1
        else mode
        for mode in modes
    ]
