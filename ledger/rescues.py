"""Ranks failure modes by the failed runs that their corrections would rescue."""

from collections.abc import Iterable, Mapping, Sequence

from ledger.branches import Intervention
from ledger.records import Mode


def expected_rescues(mode: Mode, tests: Mapping[str, Intervention]) -> float:
    """Estimate how many of a mode's runs a correction would rescue. `tests` are by finding.

    A finding with no verdict counts by the share of the mode's that were confirmed, drawn toward a half.
    """
    decided = [test for name in mode.findings if (test := tests.get(name)) and test.verdict != "untested"]
    confirmed = sum(test.verdict == "confirmed" for test in decided)
    # Copies of one test are no further evidence.
    verdicts = {test.subject: test.verdict == "confirmed" for test in decided}.values()
    share = (sum(verdicts) + 0.5) / (len(verdicts) + 1)
    return confirmed + share * (len(mode.findings) - len(decided))


def rank_by_rescues(modes: Sequence[Mode], tests: Mapping[str, Intervention]) -> list[Mode]:
    """Put the mode with most expected rescues first. Without a verdict on any, the order stays."""
    verdicts = (tests[name].verdict for mode in modes for name in mode.findings if name in tests)
    if all(verdict == "untested" for verdict in verdicts):
        return list(modes)
    return sorted(modes, key=lambda mode: -expected_rescues(mode, tests))


def by_finding(tests: Iterable[Intervention]) -> dict[str, Intervention]:
    return {test.finding: test for test in tests}
