"""The names of the benchmark's cases, variants and folders. It tells nothing of the faults."""

from pathlib import Path
from typing import NamedTuple

CASES = [f"case-{number:02}" for number in range(1, 13)]
BASELINE = "baseline"
ENDED = "ended"
"""A file of this name in a folder of requests says that no more will come."""


class Variant(NamedTuple):
    handoff: bool = True
    repeats: int | None = None
    """None keeps the baseline's."""
    pictures: bool = True


VARIANTS = {
    "handoff": Variant(),
    "builtin": Variant(handoff=False),
    "one-run": Variant(repeats=1),
    "no-pictures": Variant(pictures=False),
}


def requests_folder(root: Path, case: str, variant: str) -> Path:
    """Return where a campaign's requests go: beside `root`, so that whoever answers needs nothing in it."""
    return root.with_name(f"{root.name}-requests") / f"{case}-{variant}"
