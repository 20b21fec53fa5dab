"""Finds the files that make up an agent, and the Python that it runs under."""

import os
import subprocess
from pathlib import Path

from harvest.config import FILE_NAME, HarnessSettings
from harvest.errors import InputError

TEMPLATES = Path(__file__).parent / "templates"
ENTRY_MODULE = "harness_entry"
CARD = HarnessSettings().card
MAX_FILE_BYTES = 5_000_000
MAX_BYTES = 100_000_000
_UNRELATED_NAMES = ("__pycache__", "node_modules", "site-packages")
# A harness must never see a benchmark's tasks, evaluators or earlier runs.
_ANSWERS = ("/evaluation_examples", "/desktop_env/evaluators")
_VENV_MARKERS = ("pyvenv.cfg", "conda-meta")


def list_files(folder: Path) -> tuple[tuple[Path, ...], list[Path]]:
    """Return the files to copy, and those left out that the user might miss.

    Hidden and git-ignored files, virtual environments, results and campaigns are skipped silently.
    """
    files: list[Path] = []
    left_out, known = [], _files_known_to_git(folder)
    for parent, folders, names in os.walk(folder):
        inner = [path for name in sorted(folders) if not _is_unrelated_folder(path := Path(parent, name))]
        excluded = [path for path in inner if path.is_symlink() or path.as_posix().endswith(_ANSWERS)]
        folders[:] = [path.name for path in inner if path not in excluded]
        left_out += excluded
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
    return tuple(files), left_out


def find_venv_python(folder: Path) -> Path | None:
    """Return the Python of the virtual environment that holds the folder, or that is in its project."""
    places = [folder, *folder.parents]
    top = next((number for number, place in enumerate(places) if (place / ".git").exists()), 0)
    beside = [place / name for place in places[: top + 1] for name in (".venv", "venv", "env")]
    around = places if "site-packages" in folder.parts else []
    return next((p / "bin/python" for p in [*around, *beside] if is_venv(p)), None)


def is_venv(folder: Path) -> bool:
    marked = any(os.path.exists(folder / mark) for mark in _VENV_MARKERS)  # noqa: PTH110
    return marked and (folder / "bin/python").exists()


def _is_unrelated_folder(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _UNRELATED_NAMES or folder.suffix == ".egg-info":
        return True
    return any(os.path.exists(folder / mark) for mark in (*_VENV_MARKERS, "traj.jsonl", FILE_NAME))  # noqa: PTH110


def _files_known_to_git(folder: Path) -> set[Path]:
    """Return the files that git does not ignore. Empty outside a checkout, and in an ignored folder."""
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "-co", "--exclude-standard"]
    try:
        answer = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    except OSError:
        return set()
    known = {folder / os.fsdecode(name) for name in answer.stdout.split(b"\0") if name}
    # Git names a submodule or a nested checkout, but not its files.
    nested = [path for path in known if path.is_dir() and not path.is_symlink() and path != folder]
    return known.union(*map(_files_known_to_git, nested))
