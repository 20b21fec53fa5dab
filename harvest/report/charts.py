"""A chart with a row for each thing measured. A page draws it in HTML, and saves it as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    label: str
    value: float | None
    """In percent or in points."""
    text: str
    """The value as it is written."""
    kind: str
    """Sets the colour: seed, search, selected, promoted, rejected or unknown."""
    interval: tuple[float, float] | None = None
    note: str = ""


@dataclass(frozen=True)
class RowChart:
    """A row with an interval is a dot on a line, and any other is a bar from zero."""

    title: str
    subtitle: str
    rows: Sequence[Row]
    ticks: Sequence[int]
    unit: str = ""

    @classmethod
    def fitted(cls, title: str, subtitle: str, rows: Sequence[Row]) -> "RowChart":
        """Make a chart whose axis has round ticks, and holds zero and every row."""
        ends = [0, 1, *(end for row in rows for end in row.interval or (row.value or 0,))]
        step = next((step for step in (1, 2, 5, 10, 20) if max(ends) - min(ends) <= 6 * step), 50)
        ticks = range(step * math.floor(min(ends) / step), step * math.ceil(max(ends) / step) + 1, step)
        return cls(title, subtitle, rows, ticks)

    @classmethod
    def of_scores(cls, title: str, subtitle: str, rows: Sequence[Row]) -> "RowChart":
        return cls(title, subtitle, rows, range(0, 101, 20), "%")

    def position(self, value: float) -> float:
        """Return how far along the axis a value lies, in percent."""
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


def score_row(label: str, score: float, kind: str) -> Row:
    return Row(label, 100 * score, f"{score:.1%}", kind)
