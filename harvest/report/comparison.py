"""Plots a comparison's scores and intervals as one SVG picture."""

from pathlib import Path

from harvest.report.html import write_page
from ledger.comparisons import ArmComparison


def write_plot(result: ArmComparison, out: Path) -> None:
    write_page("comparison.svg", result, out)
