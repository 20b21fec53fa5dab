"""Settings for the harness."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from harvest.config.impact import Impact
from harvest.config.paths import PathText, anchor
from harvest_core.records import FrozenModel


class HarnessSettings(FrozenModel):
    """The [harness] table: where the seed harness is, how it starts, and which files a patch may edit."""

    path: Annotated[str, Impact.NONE] = "harness"
    entry: Annotated[str, Impact.SCORE] = Field(default="agent:Agent", pattern=r"^[\w.]+:\w+$")
    python: Annotated[PathText | None, Impact.NONE] = None
    """The harness's own interpreter, as a path or a name on PATH. Without it, Harvest's is used."""
    card: str = "HARNESS.md"
    editable: tuple[str, ...] = ("*.py",)
    read_only: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    """Arguments to the harness's Python that run its tests."""

    @property
    def entry_file(self) -> str:
        """The entry's module, as a path in the harness."""
        return self.entry.partition(":")[0].replace(".", "/") + ".py"

    def allows(self, path: str) -> bool:
        """Whether a patch may write this file of code."""
        editable = any(fnmatchcase(path, pattern) for pattern in self.editable)
        return editable and not any(fnmatchcase(path, pattern) for pattern in self.read_only)

    def placed_in(self, campaign: Path) -> Self:
        """Return a copy whose interpreter path is absolute."""
        if self.python is None or "/" not in self.python:
            return self
        return self.model_copy(update={"python": anchor(self.python, campaign)})
