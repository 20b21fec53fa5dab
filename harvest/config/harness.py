"""Settings for the harness, and for the sandbox that it runs in."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from harvest.config.impact import Impact
from harvest.config.types import PathText, RoleSpec, VariableName, anchor
from harvest_core.records import FrozenModel


class HarnessSettings(FrozenModel):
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


class CliAgentSettings(FrozenModel):
    """What a `command:` Engineer may use beyond the harness and its evidence."""

    variables: tuple[VariableName, ...] = ()
    read_only: tuple[PathText, ...] = ()
    writable: tuple[PathText, ...] = ()
    seconds: float = Field(default=3600, gt=0, le=1e6)
    """For each run of its command."""


class SandboxSettings(FrozenModel):
    allow_unconfined: bool = False
    required: bool = False
    """Never run without a sandbox, even with the built-in Engineer."""
    read_only: tuple[PathText, ...] = ()
    hidden: tuple[PathText, ...] = ()
    memory_mb: int = Field(default=8192, ge=64, le=2**30)
    file_mb: int = Field(default=1024, ge=1, le=2**30)
    processes: int = Field(default=2048, ge=16, le=2**22)
    """Threads count too."""
    test_seconds: float = Field(default=300, gt=0, le=1e6)
    engineer: CliAgentSettings = CliAgentSettings()

    def needed_for(self, engineer: RoleSpec) -> bool:
        """Whether the campaign must refuse to run without a sandbox."""
        return self.required or (not engineer.builtin and not self.allow_unconfined)

    def placed_in(self, campaign: Path, private: Iterable[str], engineer: RoleSpec) -> Self:
        """Return a copy with absolute paths, which also hides the campaign's own files."""

        def anchored(paths: Iterable[str]) -> tuple[str, ...]:
            return tuple(anchor(path, campaign) for path in paths)

        agent = self.engineer
        paths = {"read_only": anchored(agent.read_only), "writable": anchored(agent.writable)}
        return self.model_copy(
            update={
                "required": self.needed_for(engineer),
                "read_only": anchored(self.read_only),
                "hidden": anchored([".", *private, *self.hidden]),
                "engineer": agent.model_copy(update=paths),
            }
        )
