"""Settings for the sandbox that harnesses run in."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from harvest.config.paths import PathText, anchor
from harvest.config.specs import RoleSpec
from harvest_core.records import FrozenModel

VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class CliAgentSettings(FrozenModel):
    """What a `command:` Engineer may use beyond the harness and its evidence."""

    variables: tuple[VariableName, ...] = ()
    read_only: tuple[PathText, ...] = ()
    writable: tuple[PathText, ...] = ()
    seconds: float = Field(default=3600, gt=0, le=1e6)
    """For each run of its command."""


class SandboxSettings(FrozenModel):
    """The [sandbox] table: what a harness may see, and its limits."""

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
