"""Formats figures alike for the terminal, the report and the pull request."""

from datetime import datetime


def percent(fraction: float) -> str:
    return f"{fraction:.1%}"


def points(change: float) -> str:
    """Format a change in a score as signed percentage points. Adding 0 turns -0.0 into 0.0."""
    return f"{round(100 * change, 1) + 0:+.1f}"


def counted(number: int, noun: str, plural: str = "s") -> str:
    """Format a number with its noun, as in "1 task" or "1,200 tasks"."""
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def format_dollars(dollars: float | None) -> str:
    if dollars is None:
        return "an unknown sum"
    return f"${dollars:.2g}" if 0.0001 <= dollars < 0.1 else f"${dollars:,.2f}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def moment(time: datetime) -> str:
    """Format one of the ledger's times, rounded down to the second, as `harvest set-aside` takes it."""
    return f"{time:%Y-%m-%dT%H:%M:%S}Z"


def printable(text: str) -> str:
    """Replace control characters but line breaks with spaces, so that the text cannot drive a terminal."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)
