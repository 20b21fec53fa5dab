"""The roles' prompts, and the text in which they are shown a screen's elements."""

from pathlib import Path

from gaft.readers.recorded import read_elements
from harvest.models.prompting import PromptFiles, quoted
from harvest.rollout.recording import COLUMNS


class RolePrompts(PromptFiles):
    """The roles' Jinja prompts, with any that the user overrides."""

    builtin_folder = Path(__file__).parent / "prompts"


def describe_elements(frame: Path | None) -> str | None:
    """Return the elements recorded with a frame, a line each under a header, or its accessibility tree."""
    elements = read_elements(frame) if frame else None
    if elements is None or isinstance(elements, str):
        return elements
    columns = [name for name in COLUMNS if name != "id" or any(element.id for element in elements)]
    rows = [[getattr(element, name) for name in columns] for element in elements]
    return "\n".join(map(quoted, [columns, *rows]))
