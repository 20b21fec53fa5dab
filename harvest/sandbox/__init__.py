"""Runs code that nobody has reviewed: under bubblewrap where that works, and always with limits."""

import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harvest.config import Config, SandboxSettings
from harvest.errors import InputError
from harvest.process import CommandResult, minimal_variables, run_with_timeout
from harvest.process.janitor import remove_tree
from harvest.process.scratch import make_scratch
from harvest.sandbox.bubblewrap import SYSTEM_PATHS, bubblewrap_command, with_resource_limits
from harvest.sandbox.interpreter import find_interpreter
from harvest_core.files import decode

# An older kernel counts all of the user's processes, so a busy machine would crash a good harness.
_MIN_KERNEL_FOR_PROCESS_LIMIT = (5, 14)


@dataclass(frozen=True)
class SandboxAccess:
    """What one sandboxed command may reach beyond the system, the interpreter and a home."""

    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    network: bool = False


@functools.cache
def why_no_sandbox() -> str | None:
    """Return why this machine has no working sandbox, or None if it has one."""
    if sys.platform != "linux":
        return "bubblewrap runs only on Linux."
    if shutil.which("bwrap") is None:
        return "bubblewrap is not installed. Install it with your system's package manager."
    command = bubblewrap_command(["/bin/sh", "-c", ":"], SYSTEM_PATHS)
    trial = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env={}, check=False)
    if trial.returncode == 0:
        return None
    cause = decode(trial.stderr, "replace").strip()
    return f"bubblewrap does not work here ({cause}). Allow it to create user namespaces."


def require_sandbox(config: Config) -> None:
    """Refuse a campaign in which model-written code would run unconfined without the user's consent."""
    if config.sandbox.needed_for(config.roles.engineer):
        _require_bubblewrap()


def _require_bubblewrap() -> None:
    if reason := why_no_sandbox():
        raise InputError(
            f"This campaign needs a sandbox, and there is none: {reason} To let model-written code run with "
            "your files and network, set [sandbox] allow_unconfined = true and leave out `required`."
        )


def require_paths(paths: Sequence[str], setting: str) -> tuple[Path, ...]:
    """Return a setting's paths made absolute. Raises InputError if one is missing or is the root."""
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 - it never raises
            raise InputError(f"{setting} names {path}, which does not exist. Correct or remove it.")
        if Path(path).resolve() == Path("/"):
            raise InputError(f"{setting} names the whole file system. List only the folders that are needed.")
    return tuple(Path(path).absolute() for path in paths)


class Sandbox:
    """Confines commands and a harness's interpreter. Raises InputError if the settings cannot be met."""

    def __init__(self, settings: SandboxSettings, python: str | None = None) -> None:
        if settings.required:
            _require_bubblewrap()
        self._settings, self._interpreter = settings, find_interpreter(python)
        self._read_only = require_paths(settings.read_only, "[sandbox] read_only")
        self.python = self._interpreter.executable
        self.confined = why_no_sandbox() is None

    def variables(self, scratch: Path) -> dict[str, str]:
        """Return the environment variables for a command whose home is in `scratch`."""
        variables = minimal_variables(scratch / "home")
        path = [str(Path(self.python).parent), variables.get("PATH", os.defpath)]
        return variables | {"PATH": os.pathsep.join(path)}

    def wrap(self, command: Sequence[str], folder: Path, scratch: Path, access: SandboxAccess) -> list[str]:
        """Return the command line that runs `command` in `folder`, with its home and /tmp in `scratch`."""
        settings, interpreter = self._settings, self._interpreter
        for name in ("home", "tmp", "shm"):
            (scratch / name).mkdir(exist_ok=True)
        kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
        counts_processes = self.confined and kernel >= _MIN_KERNEL_FOR_PROCESS_LIMIT
        processes = settings.processes if counts_processes else None
        limited = with_resource_limits(command, settings.memory_mb, settings.file_mb, processes)
        if not self.confined:
            return limited
        network_files = [Path("/etc/resolv.conf")] if access.network else []
        return bubblewrap_command(
            limited,
            readable=[*SYSTEM_PATHS, *interpreter.paths, *self._read_only, *access.readable, *network_files],
            writable=[scratch / "home", *access.writable],
            hidden=[*interpreter.benchmark_paths, *map(Path, settings.hidden)],
            private={"/tmp": scratch / "tmp", "/dev/shm": scratch / "shm"},
            options=["--chdir", str(folder.resolve()), *["--share-net"] * access.network],
        )

    def run(
        self,
        command: Sequence[str],
        folder: Path,
        access: SandboxAccess,
        seconds: float,
        variables: Mapping[str, str] | None = None,
    ) -> CommandResult:
        """Run a command in `folder` for at most `seconds`, with a fresh home and any further variables."""
        scratch = make_scratch()
        try:
            wrapped = self.wrap(command, folder, scratch, access)
            return run_with_timeout(wrapped, folder, self.variables(scratch) | dict(variables or {}), seconds)
        finally:
            remove_tree(scratch)
