"""The roles' prompts, and the text in which they are shown a screen's elements."""

import re
import sys
import tempfile
from itertools import accumulate
from pathlib import Path

from gaft.readers.recorded import read_elements
from harvest.models.prompting import PromptFiles, clipped, quoted
from harvest.rollout.recording import COLUMNS

_VOLATILE = (
    (re.compile(r"\b(in|took) \d+(\.\d+)? ?(s|ms|seconds)\b"), r"\1 some time"),
    (re.compile(r"\b0x[0-9a-f]{6,}\b"), "0x..."),
    (re.compile(rf"{re.escape(tempfile.gettempdir())}/[^/\s]+(/harness)?"), "."),
)


class RolePrompts(PromptFiles):
    """The roles' Jinja prompts, with any that the user overrides."""

    builtin_folder = Path(__file__).parent / "prompts"


def describe_elements(frame: Path | None, max_chars: int = sys.maxsize) -> str | None:
    """Return the elements recorded with a frame, a line each under a header, or its accessibility tree.

    If they do not all fit, text is left out first, and then links.
    """
    elements = read_elements(frame) if frame else None
    if elements is None or isinstance(elements, str):
        return elements and clipped(elements, max_chars)
    columns = [name for name in COLUMNS if name != "id" or any(element.id for element in elements)]
    rows = [quoted([getattr(element, name) for name in columns]) for element in elements]
    ranked = sorted(range(len(rows)), key=lambda n: (not elements[n].interactive, elements[n].role == "link"))
    totals = accumulate(len(rows[n]) + 1 for n in ranked)
    kept = sorted(n for n, total in zip(ranked, totals, strict=True) if total <= max_chars)
    left_out = [f"[{len(rows) - len(kept)} more left out]"] * (len(kept) < len(rows))
    return "\n".join([quoted(columns), *(rows[n] for n in kept), *left_out])


def mask_volatile_text(output: str) -> str:
    """Replace timings, addresses and temporary paths, so that a resumed run finds its stored replies."""
    for pattern, replacement in _VOLATILE:
        output = pattern.sub(replacement, output)
    return output
