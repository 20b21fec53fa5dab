"""A step's observed elements, as text for a role."""

from pathlib import Path

from gaft.readers.recorded import read_elements
from harvest.models.prompting import quoted
from harvest.rollout.recording import COLUMNS


def describe_elements(frame: Path | None) -> str | None:
    """Return the elements recorded with a frame, a line each under a header, or its accessibility tree."""
    elements = read_elements(frame) if frame else None
    if elements is None or isinstance(elements, str):
        return elements
    columns = [name for name in COLUMNS if name != "id" or any(element.id for element in elements)]
    rows = [[getattr(element, name) for name in columns] for element in elements]
    return "\n".join(map(quoted, [columns, *rows]))
