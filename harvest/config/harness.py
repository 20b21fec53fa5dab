"""Settings for the harness, and for the sandbox that it runs in."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Annotated, Self

from pydantic import Field

from harvest.config.impact import Impact
from harvest.config.types import PathText, RoleSpec, VariableName, anchor
from harvest_core.records import FrozenModel

_ABOUT_TESTS = re.compile(r"(?<![a-z])tests?(?![a-z])")


def is_test_file(path: str) -> bool:
    return re.fullmatch(r"test_\w+\.py", PurePosixPath(path).name) is not None


class HarnessSettings(FrozenModel):
    path: Annotated[str, Impact.NONE] = "harness"
    """The seed harness, which is never written to. Its `.gitignore` applies, and `.env` files
    are left out."""
    entry: Annotated[str, Impact.SCORE] = Field(default="agent:Agent", pattern=r"^[\w.]+:\w+$")
    """The module, and the class or function that builds the agent."""
    python: Annotated[PathText | None, Impact.NONE] = None
    """The harness's own interpreter, 3.8 or later, as a path or a name on PATH. By default, Harvest's.
    Other versions of its packages start a new epoch."""
    card: str = "HARNESS.md"
    """The Harness Card, which describes the harness to the roles."""
    editable: tuple[str, ...] = ("*.py",)
    """Patterns of the files that a patch may write. `*` also matches `/`."""
    read_only: tuple[str, ...] = ()
    """Patterns of the files that no patch may write, even if they are editable. Under a pattern such as
    `tests/*`, a patch may still add a new `test_*.py`."""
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

    def allows_new_test(self, path: str) -> bool:
        """Whether a patch may add this file as a test. A pattern such as tests/* locks only the old ones."""
        others = tuple(pattern for pattern in self.read_only if not _ABOUT_TESTS.search(pattern))
        return is_test_file(path) and self.model_copy(update={"read_only": others}).allows(path)

    def placed_in(self, campaign: Path) -> Self:
        """Return a copy whose interpreter path is absolute."""
        if self.python is None or "/" not in self.python:
            return self
        return self.model_copy(update={"python": anchor(self.python, campaign)})


class CliAgentSettings(FrozenModel):
    """What a `command:` Engineer may use beyond the harness and its evidence."""

    variables: tuple[VariableName, ...] = ()
    """Environment variables to pass on, such as the agent's API key."""
    read_only: tuple[PathText, ...] = ()
    """More paths that it may read, such as the agent's program."""
    writable: tuple[PathText, ...] = ()
    """More paths that it may write."""
    seconds: float = Field(default=3600, gt=0, le=1e6)
    """The time limit for each run of its command."""


class SandboxSettings(FrozenModel):
    allow_unconfined: bool = False
    """Run model-written code where there is no sandbox."""
    required: bool = False
    """Never run without a sandbox, even with the built-in Engineer."""
    read_only: tuple[PathText, ...] = ()
    """More paths that a harness may read, such as the checkout behind an editable install."""
    hidden: tuple[PathText, ...] = ()
    """Paths to hide. The nearest rule wins, so a visible folder may lie inside a hidden one."""
    memory_mb: int = Field(default=8192, ge=64, le=2**30)
    """The memory limit for each process."""
    file_mb: int = Field(default=1024, ge=1, le=2**30)
    """The size limit for each file written."""
    processes: int = Field(default=2048, ge=16, le=2**22)
    """Processes and threads at once, in each sandbox. It needs Linux 5.14, and does not apply to root."""
    test_seconds: float = Field(default=300, gt=0, le=1e6)
    """The time limit for the harness's tests."""
    engineer: CliAgentSettings = CliAgentSettings()
    """What an outside coding agent may use, when it is the Engineer."""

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
