"""Drafts a harness from the user's own agent. Their files are parsed, and never run or written to."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from harvest.adopt.agent_s3 import draft_agent_s3, find_gui_agents_package
from harvest.adopt.files import find_venv_python, is_venv
from harvest.adopt.from_source import draft_from_source
from harvest.errors import InputError
from harvest.scaffold import HarnessDraft


def adopt_agent(
    agent: Path,
    campaign: Path,
    entry: str | None = None,
    python: str | None = None,
    example: str | None = None,
) -> HarnessDraft:
    """Draft a harness from the agent's folder or file. The options are those of `harvest init`."""
    path = agent.resolve()
    if not (path.is_dir() or (path.is_file() and path.suffix == ".py")):
        raise InputError(f"There is no folder or Python file at {agent}. Correct --harness.")
    if campaign.resolve() == (path if path.is_dir() else path.parent):
        raise InputError(f"{campaign} is the agent's own folder, which is never written to. Choose another.")
    if entry is None and (package := find_gui_agents_package(path)):
        draft = draft_agent_s3(package)
    elif is_venv(path):
        raise InputError(
            f"{path} is a Python environment without Agent S3. Give --harness the agent's folder, and "
            f"--python {path / 'bin/python'}."
        )
    else:
        draft = draft_from_source(path, entry)
    if draft.allowed_environments and example not in (None, *draft.allowed_environments):
        raise InputError(
            f"Found {draft.description}, which needs a web task and cannot run the {example} example. "
            "Leave out --example, or give your own tasks with --tasks."
        )
    settings = draft.settings.model_copy(update={"python": _python_setting(path, python, campaign)})
    return replace(draft, settings=settings)


def _python_setting(harness: Path, given: str | None, campaign: Path) -> str | None:
    """Return `[harness] python`. A path near the campaign is relative, so that the two can move together."""
    if given is not None and shutil.which(given) is None:
        raise InputError(f"There is no program {given}. Correct --python.")
    if given is not None and "/" not in given:
        return given
    own = harness / "bin/python" if is_venv(harness) else None
    found = Path(given) if given else own or find_venv_python(harness if harness.is_dir() else harness.parent)
    if found is None:
        return None
    python = found.parent.resolve() / found.name  # the interpreter itself is a link out of its environment
    near = python.is_relative_to(campaign.resolve().parent)
    return os.path.relpath(python, campaign.resolve()) if near else str(python)
