"""Finds a harness's Python, and the folders that a sandbox must show or hide for it."""

import functools
import json
import shutil
import site
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harvest.errors import InputError
from harvest.process import minimal_variables, run_with_timeout
from harvest.process.scratch import temporary_folder
from harvest.records import digest

STARTING_SECONDS = 120
_DESCRIBE_SCRIPT = (
    "import json, site, sys; print('\\n' + json.dumps("
    "[sys.version_info[:2], sys.executable, [sys.prefix, sys.base_prefix], site.getsitepackages()]))"
)
# Never a whole prefix: it may be a project's folder, or ~/.local.
_FOLDERS = ("bin", "lib", "lib64", "libexec", "pyvenv.cfg")
_CONDA_FOLDERS = ("etc", "share", "ssl")
_INSTALLERS = ("pip", "setuptools", "wheel", "uv")
_BENCHMARK_FOLDERS = (
    "miniwob/html",
    "desktop_env/evaluators",
    "evaluation_examples",
    "harvest/envs/desktop/tasks",
    "harvest/examples/roundup",
)


@dataclass(frozen=True)
class Interpreter:
    """A Python installation, as a sandbox needs to know it."""

    version: Sequence[int]
    executable: str
    prefixes: list[str]
    package_folders: list[str]

    @property
    def paths(self) -> list[Path]:
        """Its library and packages. A checkout that an editable install points to is not among them."""
        paths = [Path(self.executable), *map(Path, self.package_folders)]
        for prefix in map(Path, self.prefixes):
            paths += [prefix / name for name in _FOLDERS + _CONDA_FOLDERS * (prefix / "conda-meta").is_dir()]
        return paths

    @property
    def benchmark_paths(self) -> list[Path]:
        """Where benchmarks among its packages, or ours, keep their tasks and evaluators."""
        nearby = {*self.package_folders, *site.getsitepackages(self.prefixes), *site.getsitepackages()}
        return [Path(folder, name) for folder in nearby for name in _BENCHMARK_FOLDERS]

    def fingerprint(self) -> str:
        """Describe its version and its packages' versions, but not their place, so a campaign can move."""
        installed = {entry.stem for folder in self.package_folders for entry in Path(folder).glob("*.*-info")}
        used = sorted(name.lower() for name in installed if name.partition("-")[0] not in _INSTALLERS)
        return f"Python {self.version[0]}.{self.version[1]} with packages {digest(used)[:8]}"


@functools.cache
def find_interpreter(python: str | None) -> Interpreter:
    """Describe the Python of that name or path, or Harvest's own for None."""
    if python is None:
        prefixes = [sys.prefix, sys.base_prefix]
        return Interpreter(sys.version_info[:2], sys.executable, prefixes, site.getsitepackages())
    fix = "Correct [harness] python in harvest.toml."
    if (found := shutil.which(python)) is None:
        raise InputError(f"There is no program {python}. {fix}")
    with temporary_folder() as home:
        command = [str(Path(found).absolute()), "-I", "-c", _DESCRIBE_SCRIPT]
        try:
            answer = run_with_timeout(command, Path(home), minimal_variables(Path(home)), STARTING_SECONDS)
            version, executable, prefixes, packages = json.loads(answer.output.rpartition("\n")[2])
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"{python} does not run as Python 3.8 or later. {fix}") from error
    if version < [3, 8]:
        raise InputError(f"{python} is older than Python 3.8. {fix}")
    return Interpreter(version, executable, prefixes, packages)
