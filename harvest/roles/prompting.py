"""The roles' prompts, and the text in which they are shown a screen's elements."""

import re
import tempfile
from pathlib import Path

from gaft.readers.recorded import read_elements
from harvest.models.prompting import PromptFiles, quoted
from harvest.rollout.recording import COLUMNS

_VOLATILE = (
    (re.compile(r"\b(in|took) \d+(\.\d+)? ?(s|ms|seconds)\b"), r"\1 some time"),
    (re.compile(r"\b0x[0-9a-f]{6,}\b"), "0x..."),
    (re.compile(rf"{re.escape(tempfile.gettempdir())}/[^/\s]+(/harness)?"), "."),
)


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


def mask_volatile_text(output: str) -> str:
    """Replace timings, addresses and temporary paths, so that a resumed run finds its stored replies."""
    for pattern, replacement in _VOLATILE:
        output = pattern.sub(replacement, output)
    return output
