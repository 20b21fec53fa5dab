"""A campaign folder for the user's own agent. Their files are read, and never run or written to."""

import json
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from harvest.adopt.agent_s3 import draft_agent_s3, find_package
from harvest.adopt.draft import Adoption, render
from harvest.adopt.files import find_python, is_environment
from harvest.adopt.ordinary import draft_ordinary
from harvest.config import FILE_NAME
from harvest.errors import InputError
from harvest.examples.folder import DOLLAR_CAP, require_unused
from splits import Split, write_split


@dataclass(frozen=True)
class InitOptions:
    """What the user said on the command line."""

    harness: Path
    entry: str | None = None
    python: str | None = None
    backbone: str | None = None
    grounding: str | None = None
    environment: str | None = None
    """None if the user named none."""
    role: str = "builtin"
    quick: bool = False


def draft_own(folder: Path, options: InitOptions) -> Adoption:
    """Check the options and draft a harness from the agent's source. Nothing is written."""
    path = options.harness.resolve()
    if not (path.is_dir() or (path.is_file() and path.suffix == ".py")):
        raise InputError(f"There is no folder or Python file at {options.harness}. Correct --harness.")
    if folder.resolve() == (path if path.is_dir() else path.parent):
        raise InputError(f"{folder} is the agent's own folder, which is never written to. Choose another.")
    require_unused(folder)
    draft = _draft(path, options.entry)
    if draft.kinds and options.environment not in (None, *draft.kinds):
        raise InputError(
            f"Found {draft.found}, which needs a web task and cannot run the {options.environment} example. "
            "Leave out --example, or give your own tasks with --tasks."
        )
    settings = draft.settings.model_copy(update={"python": _python(path, options.python, folder)})
    backbone, environment = options.backbone or draft.backbone, options.environment or draft.environment
    return replace(draft, settings=settings, backbone=backbone, environment=environment)


def write_own(
    folder: Path, options: InitOptions, draft: Adoption, split: Split, environment_table: str | None = None
) -> Adoption:
    """Copy the agent to `harness`, add what it lacks to the copy, and write the settings and the split.

    `environment_table` is TOML that replaces the template's `[environment]`.
    """
    text = render(
        FILE_NAME, draft=draft, options=options, environment=environment_table, dollars=DOLLAR_CAP, toml=_toml
    )
    try:
        write_split(split, folder / "split")
        _copy(draft, folder / "harness")
        (folder / FILE_NAME).write_text(text, encoding="utf-8")
    except (OSError, UnicodeError) as error:
        for name in ("harness", "split"):
            shutil.rmtree(folder / name, ignore_errors=True)
        raise InputError(f"{folder} could not be written: {error}. Mend that, and run init again.") from error
    return draft


def _draft(path: Path, entry: str | None) -> Adoption:
    if entry is None and (package := find_package(path)):
        return draft_agent_s3(package)
    if is_environment(path):
        raise InputError(
            f"{path} is a Python environment without Agent S3. Give --harness the agent's folder, and "
            f"--python {path / 'bin/python'}."
        )
    return draft_ordinary(path, entry)


def _python(harness: Path, given: str | None, campaign: Path) -> str | None:
    """From the campaign's folder if it lies in or beside that, so that the two can move together."""
    if given is not None and shutil.which(given) is None:
        raise InputError(f"There is no program {given}. Correct --python.")
    if given is not None and "/" not in given:
        return given
    own = harness / "bin/python" if is_environment(harness) else None
    found = Path(given) if given else own or find_python(harness if harness.is_dir() else harness.parent)
    if found is None:
        return None
    python = found.parent.resolve() / found.name  # the interpreter itself is a link out of its environment
    near = python.is_relative_to(campaign.resolve().parent)
    return os.path.relpath(python, campaign.resolve()) if near else str(python)


def _copy(draft: Adoption, harness: Path) -> None:
    for file in draft.files:
        (copy := harness / file.relative_to(draft.root)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
        copy.chmod(0o755 if file.stat().st_mode & 0o100 else 0o644)
    for name, text in draft.added.items():
        (harness / name).write_text(text, encoding="utf-8")


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
