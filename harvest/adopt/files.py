"""Which of a folder's files make up an agent, and which Python it runs under."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harvest.config import FILE_NAME
from harvest.errors import InputError

MAX_FILE_BYTES = 5_000_000
MAX_BYTES = 100_000_000
_CLUTTER = ("__pycache__", "node_modules", "site-packages")
# A harness must never see a benchmark's tasks, evaluators or earlier runs.
_ANSWERS = ("/evaluation_examples", "/desktop_env/evaluators")
_MARKS_OF_OTHER_THINGS = ("pyvenv.cfg", "conda-meta", "traj.jsonl")
_ENVIRONMENT_NAMES = (".venv", "venv", "env")
_KEY = re.compile(
    rb"(?i)\bsk-[\w-]{20,}|(key|token|secret|password)[\"']?\s*[:=]\s*[\"']?(?=[a-z_-]*\d)[\w-]{20,}"
)


@dataclass(frozen=True)
class Listing:
    files: tuple[Path, ...]
    left_out: tuple[Path, ...]
    """Those whose absence the user might not expect."""


def list_files(folder: Path) -> Listing:
    """Hidden files, those that git ignores, environments, results and campaigns are no part of an agent."""
    files: list[Path] = []
    left_out, known = [], _known_to_git(folder)
    for parent, folders, names in os.walk(folder):
        inner = [Path(parent, name) for name in sorted(folders) if not _is_clutter(Path(parent, name))]
        barred = [path for path in inner if path.is_symlink() or path.as_posix().endswith(_ANSWERS)]
        folders[:] = [path.name for path in inner if path not in barred]
        left_out += barred
        for path in (Path(parent, name) for name in sorted(names)):
            if path.name.startswith(".") or path.suffix == ".pyc" or (known and path not in known):
                continue
            usable = path.is_file() and os.access(path, os.R_OK) and path.stat().st_size <= MAX_FILE_BYTES
            (files if usable else left_out).append(path)
    if sum(path.stat().st_size for path in files) > MAX_BYTES:
        raise InputError(
            f"{folder} holds over {MAX_BYTES // 10**6} MB, and a harness is copied for every worker. "
            "Give --harness the agent's own folder."
        )
    return Listing(tuple(files), tuple(left_out))


def holds_key(file: Path) -> bool:
    """A guess, from the look of the text."""
    return _KEY.search(file.read_bytes()) is not None


def find_python(folder: Path) -> Path | None:
    """Of the virtual environment that holds the folder, or that lies in its project."""
    places = [folder, *folder.parents]
    top = next((number for number, place in enumerate(places) if (place / ".git").exists()), 0)
    beside = [place / name for place in places[: top + 1] for name in _ENVIRONMENT_NAMES]
    around = places if "site-packages" in folder.parts else []
    return next((p / "bin/python" for p in [*around, *beside] if is_environment(p)), None)


def is_environment(folder: Path) -> bool:
    marked = any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))  # noqa: PTH110
    return marked and (folder / "bin/python").exists()


def _is_clutter(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _CLUTTER or folder.suffix == ".egg-info":
        return True
    return any(os.path.exists(folder / mark) for mark in (*_MARKS_OF_OTHER_THINGS, FILE_NAME))  # noqa: PTH110


def _known_to_git(folder: Path) -> set[Path]:
    """Empty outside a checkout, and in a folder that is itself ignored."""
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "-co", "--exclude-standard"]
    try:
        answer = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    except OSError:
        return set()
    known = {folder / os.fsdecode(name) for name in answer.stdout.split(b"\0") if name}
    # Git names a submodule or a nested checkout, but not its files.
    nested = [path for path in known if path.is_dir() and not path.is_symlink() and path != folder]
    return known.union(*map(_known_to_git, nested))
