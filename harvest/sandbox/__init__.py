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
from harvest.process import CommandResult, bare_environment, run_with_timeout
from harvest.process.janitor import remove_tree
from harvest.process.scratch import make_scratch
from harvest.sandbox.interpreter import find_interpreter
from harvest.sandbox.mounts import NETWORK_FILES, SYSTEM, mount_arguments

# Root keeps its capabilities unless told otherwise, and could undo the mounts.
_ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
# A limit that cannot be set is one that the system already holds lower.
_LIMITS = '{{ ulimit -c 0; ulimit -d {kilobytes}; ulimit -f {blocks}; {more} }} 2>/dev/null; exec "$@"'
_PROCESS_LIMIT = "ulimit -u {0} || ulimit -p {0};"  # dash has the second name
# An older kernel counts all of the user's processes, so a busy machine would crash a sound harness.
_COUNTS_EACH_SANDBOX = (5, 14)


@dataclass(frozen=True)
class SandboxAccess:
    """What one command gets beyond the system, the interpreter and a home."""

    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    network: bool = False


@functools.cache
def why_no_sandbox() -> str | None:
    """Why there is no sandbox here, or None if there is one."""
    if sys.platform != "linux":
        return "bubblewrap runs only on Linux."
    if (bubblewrap := shutil.which("bwrap")) is None:
        return "bubblewrap is not installed. Install it with your system's package manager."
    command = [bubblewrap, *_ISOLATION, *mount_arguments(SYSTEM, (), (), {}), "/bin/sh", "-c", ":"]
    trial = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env={}, check=False)
    if trial.returncode == 0:
        return None
    complaint = trial.stderr.decode(errors="replace").strip()
    return f"bubblewrap does not work here ({complaint}). Allow it to create user namespaces."


def require_sandbox(config: Config) -> None:
    """Refuse a campaign in which model-written code would run unconfined without the user's consent."""
    if config.sandbox.needed_for(config.roles.engineer):
        _insist()


def _insist() -> None:
    if reason := why_no_sandbox():
        raise InputError(
            f"This campaign needs a sandbox, and there is none: {reason} To let model-written code run with "
            "your files and network, set [sandbox] allow_unconfined = true and leave out `required`."
        )


def require_paths(paths: Sequence[str], setting: str) -> tuple[Path, ...]:
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 - it never raises
            raise InputError(f"{setting} names {path}, which does not exist. Correct or remove it.")
        if Path(path).resolve() == Path("/"):
            raise InputError(f"{setting} names the whole file system. List only the folders that are needed.")
    return tuple(Path(path).absolute() for path in paths)


def _kernel() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


class Sandbox:
    """Raises InputError if the settings cannot be met on this machine."""

    def __init__(self, settings: SandboxSettings, python: str | None = None) -> None:
        if settings.required:
            _insist()
        self._settings, self._interpreter = settings, find_interpreter(python)
        self._shared = require_paths(settings.read_only, "[sandbox] read_only")
        self.python = str(self._interpreter.executable)
        self.confined = why_no_sandbox() is None

    def variables(self, scratch: Path) -> dict[str, str]:
        bare = bare_environment(scratch / "home")
        path = [str(self._interpreter.executable.parent), bare.get("PATH", os.defpath)]
        return bare | {"PATH": os.pathsep.join(path)}

    def wrap(self, command: Sequence[str], folder: Path, scratch: Path, access: SandboxAccess) -> list[str]:
        """The command line that runs `command` in `folder`. Its home and its /tmp are made in `scratch`."""
        settings, interpreter = self._settings, self._interpreter
        for name in ("home", "tmp", "shm"):
            (scratch / name).mkdir(exist_ok=True)
        counted = self.confined and _kernel() >= _COUNTS_EACH_SANDBOX
        limits = _LIMITS.format(
            kilobytes=settings.memory_mb * 1024,
            blocks=settings.file_mb * 2048,
            more=_PROCESS_LIMIT.format(settings.processes) if counted else "",
        )
        limited = ["/bin/sh", "-c", limits, "sh", *command]
        if not self.confined:
            return limited
        mounts = mount_arguments(
            [*SYSTEM, *interpreter.parts, *self._shared, *access.readable, *NETWORK_FILES * access.network],
            [scratch / "home", *access.writable],
            [*interpreter.answers, *map(Path, settings.hidden)],
            {"/tmp": scratch / "tmp", "/dev/shm": scratch / "shm"},
        )
        network = ["--share-net"] if access.network else []
        bubblewrap = shutil.which("bwrap") or "bwrap"
        return [bubblewrap, *_ISOLATION, *network, *mounts, "--chdir", str(folder.resolve()), *limited]

    def run(
        self,
        command: Sequence[str],
        folder: Path,
        access: SandboxAccess,
        seconds: float,
        variables: Mapping[str, str] | None = None,
    ) -> CommandResult:
        scratch = make_scratch()
        try:
            wrapped = self.wrap(command, folder, scratch, access)
            return run_with_timeout(wrapped, folder, self.variables(scratch) | dict(variables or {}), seconds)
        finally:
            remove_tree(scratch)
