"""The built-in Cross-task Clusterer."""

from collections import defaultdict
from collections.abc import Sequence

from gaft import SignalKind
from harvest.roles.analyst import SIGNAL_MEANINGS
from ledger.records import Finding, Grouping, Mode


class BuiltinClusterer:
    """A Clusterer that groups the findings that share a category and a signal."""

    def cluster(self, findings: Sequence[Finding], earlier: Sequence[Mode]) -> list[Grouping]:
        members: dict[tuple[str, SignalKind], list[str]] = defaultdict(list)
        for finding in findings:
            if finding.signal is not None:
                members[finding.category, SignalKind(finding.signal)].append(finding.id)
        return [
            Grouping(
                id=f"{category}/{signal}",
                category=category,
                label=signal.description.capitalize(),
                mechanism=f"The agent {signal.description}, and the harness lets it.",
                membership_test=f"The run fails, and its decisive step shows the {signal} signal.",
                behavioural_target=SIGNAL_MEANINGS[signal].instead,
                signal=signal,
                findings=tuple(ids),
            )
            for (category, signal), ids in members.items()
        ]
