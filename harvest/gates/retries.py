"""A faulted run is played again, so a harness that causes a fault when it is losing gets more tries.

An outage leaves the same trace, and must reject nothing. So a suspect is run again beside the incumbent:
only faults that a harness causes come back for it alone.
"""

import math
from collections.abc import Collection, Sequence
from itertools import cycle, islice

from ledger.records import CheckResult, FaultSource, Rollout

CAUSABLE: tuple[FaultSource, ...] = ("environment", "model")
"""The faults that a harness can bring about."""
SUSPICIOUS_EXCESS = 2
PAIRS = 20
ERROR_RATE = 0.05


def tasks_to_recheck(
    incumbent: Collection[Rollout], candidate: Collection[Rollout], faulted: Collection[str]
) -> list[str]:
    """A task for each new pair of runs; none unless the candidate owes more of its score to second tries."""
    old, new = ([run for run in runs if run.id in faulted and run.score] for runs in (incumbent, candidate))
    if len(new) - len(old) * len(candidate) / max(len(incumbent), 1) < SUSPICIOUS_EXCESS:
        return []
    return list(islice(cycle(sorted({run.task_id for run in new})), PAIRS))


def check_retries(pairs: Sequence[tuple[bool, bool]]) -> CheckResult:
    """A sign test. Each pair says whether the incumbent's run, and the candidate's, met a fault."""
    theirs, its = pairs.count((True, False)), pairs.count((False, True))
    chance = sum(math.comb(theirs + its, count) for count in range(theirs + 1)) / 2 ** (theirs + its)
    passed = chance > ERROR_RATE
    verdict = "Its second tries look like chance" if passed else "It causes faults, which buy it second tries"
    return CheckResult(
        gate="retries",
        passed=passed,
        reason=f"{verdict}: in {len(pairs)} new pairs of runs, the candidate alone met a fault {its} times "
        f"and the incumbent alone {theirs}.",
    )
