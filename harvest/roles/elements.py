"""A step's observed elements, as text for a role."""

from pathlib import Path

from harvest.models.prompting import quoted
from harvest.rollout.observed import COLUMNS, elements_at_frame


def reported_with(frame: Path | None) -> str | None:
    """A line of field names and a line for each element, or else the accessibility tree."""
    seen = elements_at_frame(frame) if frame else None
    if seen is None or isinstance(seen, str):
        return seen
    columns = [name for name in COLUMNS if name != "id" or any(one.id for one in seen)]
    return "\n".join(map(quoted, [columns, *([getattr(one, name) for name in columns] for one in seen)]))
