"""Stores what the environment reported beside each frame: its elements, or else its accessibility tree."""

import gzip
import json
from dataclasses import fields
from operator import attrgetter
from pathlib import Path

from gaft.readers.recorded import ELEMENTS, FORMATS
from harvest.records import Element, Observation

FILE, FORMAT = ELEMENTS, FORMATS[ELEMENTS]
COLUMNS = tuple(field.name for field in fields(Element))
_row = attrgetter(*COLUMNS)

ElementsOrTree = tuple[Element, ...] | str


class ElementLog:
    """Collects the elements of each frame of one rollout. Identical reports are kept once."""

    def __init__(self) -> None:
        self._reports: dict[ElementsOrTree, int] = {}
        self._frames: dict[str, int] = {}

    def add(self, frame: str, observation: Observation) -> None:
        if seen := tuple(observation.elements) or observation.accessibility_tree:
            self._frames[frame] = self._reports.setdefault(seen, len(self._reports))

    def write(self, folder: Path) -> None:
        """Write the file, without syncing: no score rests on it, and a damaged one reads as absent."""
        if self._frames:
            reports = [seen if isinstance(seen, str) else [*map(_row, seen)] for seen in self._reports]
            document = {"format": FORMAT, "columns": COLUMNS, "frames": self._frames, "reports": reports}
            (folder / FILE).write_bytes(gzip.compress(json.dumps(document).encode(), 1, mtime=0))
