"""What `compare` returns: the recorded comparison, and its chart."""

import itertools
import shutil
from pathlib import Path

from pydantic import Field

from harvest.campaign.compare.two_by_two import TwoByTwo, two_by_two
from harvest.campaign.session import Session
from harvest.report.html import write_page
from ledger.comparisons import ArmComparison
from ledger.corrections import SealedCorrections, read_sealed_corrections

NEWEST_CHART = "compare.svg"


class ComparisonResult(ArmComparison):
    chart: Path
    two_by_two: TwoByTwo | None = Field(exclude=True)
    corrections: SealedCorrections | None = None


def with_chart(session: Session, comparison: ArmComparison) -> ComparisonResult:
    """Draw a comparison in a file of its own, `compare-N.svg`, and copy that to `compare.svg`."""
    newest = session.state / NEWEST_CHART
    numbered = (session.state / f"compare-{number}.svg" for number in itertools.count(1))
    free = (path for path in numbered if not path.exists())
    if newest.exists() and not any(session.state.glob("compare-*.svg")):
        newest.rename(next(free))  # the first release kept no other copy
    write_page("comparison.svg", comparison, chart := next(free))
    shutil.copyfile(chart, newest)
    corrections = read_sealed_corrections(session.ledger, comparison.campaign) if comparison.opening else None
    return ComparisonResult(
        **dict(comparison), chart=chart, two_by_two=two_by_two(session, comparison), corrections=corrections
    )
