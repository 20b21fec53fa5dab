"""Copies an application's folder for a worker, and hashes its content."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from harvest.errors import InputError

_LEFT_OUT = (".git", "__pycache__")


def app_digest(source: Path, campaign: Path) -> str:
    """Return a hash of the files that each worker gets, other than logs and libraries."""
    total = hashlib.sha256()
    for path in _walk_app(source, campaign):
        if path.is_file() and path.suffix != ".log":
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").digest()
            total.update(os.fsencode(path.relative_to(source)) + content)
    return total.hexdigest()[:12]


def _walk_app(source: Path, campaign: Path) -> Iterator[Path]:
    """Yield files and folders, parents first, following links. Library folders are not entered."""
    if not source.is_dir():
        raise InputError(f"There is no folder {source}. Correct [environment.options] app.")
    if source.resolve() == campaign.resolve():
        raise InputError("[environment.options] app is the campaign's folder. Give the application its own.")
    for path in sorted(source.iterdir()):
        # A link to a folder on the way here would never end.
        circular = path.is_symlink() and any(
            step.resolve().is_relative_to(os.path.realpath(path)) for step in (source, *source.parents)
        )
        if path.name not in _LEFT_OUT and not circular and os.path.realpath(path) != str(campaign.resolve()):
            yield path
            if path.is_dir() and not _is_library_folder(path):
                yield from _walk_app(path, campaign)


def _is_library_folder(folder: Path) -> bool:
    return folder.name == "node_modules" or (folder / "pyvenv.cfg").exists()


def copy_app(source: Path, target: Path, campaign: Path) -> None:
    target.mkdir()
    for path in _walk_app(source, campaign):
        copy = target / path.relative_to(source)
        if path.is_file():
            shutil.copy(path, copy)
        elif path.is_dir() and _is_library_folder(path):
            copy.symlink_to(path.resolve())
        elif path.is_dir():
            copy.mkdir()


def copy_path(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True)
    elif source.exists():
        shutil.copy2(source, target)
