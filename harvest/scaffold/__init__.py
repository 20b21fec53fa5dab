"""Writes a new campaign's folder: the harness, the split and harvest.toml."""

import json
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import jinja2

from harvest.config import FILE_NAME, HarnessSettings
from harvest.errors import InputError
from splits import Split, write_split

HOSTED_MAX_TOKENS = 16_000
"""Hosted models think by default, and a reply that is cut off may hold nothing else."""
_HOSTED_NAME = r"[:/](claude-|gpt-(?!oss)|o\d)"
DOLLAR_CAP = 25


@dataclass(frozen=True)
class HarnessDraft:
    """A harness that is ready to be copied into a new campaign: a seed harness, or the user's agent."""

    description: str
    root: Path
    """The folder that becomes `harness/`. Only `files` are copied from it."""
    files: tuple[Path, ...]
    settings: HarnessSettings
    generated: Mapping[str, str] = field(default_factory=dict)
    """The text of each file that is added to the copy, by name."""
    backbone: str | None = None
    uses_grounding: bool = False
    warnings: tuple[str, ...] = ()
    environment: str = "desktop"
    """The kind of environment to start with."""
    allowed_environments: tuple[str, ...] = ()
    """Empty if it runs in any."""


@dataclass(frozen=True)
class CampaignDraft:
    """The harness, tasks and settings of a campaign that is yet to be written."""

    harness: HarnessDraft
    environment: str
    split: Split | None
    """None while there are no tasks."""
    repeats: int
    rounds: int
    attempts: int
    workers: int | None
    """None leaves it to the backbone and the machine."""
    max_steps: int = 8
    deadline_seconds: int = 60
    max_tokens: int | None = None
    constrain_ranking: bool = False
    base_url: str | None = None
    """Where the backbone is served, if on the user's own machine."""
    grounding: str | None = None
    options_toml: str = ""
    """The `[environment.options]` table."""
    folders: tuple[Path, ...] = ()
    """Further folders to copy into the campaign."""


def write_campaign(folder: Path, draft: CampaignDraft, role: str = "builtin") -> None:
    """Write the campaign, with `role` as the spec of all four roles. Nothing is overwritten."""
    subfolders = ("harness", "split", *(source.name for source in draft.folders))
    if taken := [name for name in (FILE_NAME, *subfolders) if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} already exists, and is left as it is. Choose another folder.")
    defaults = {"dollars": DOLLAR_CAP, "hosted_max_tokens": HOSTED_MAX_TOKENS, "is_hosted": _is_hosted}
    text = render(Path(__file__).parent / f"{FILE_NAME}.jinja", draft=draft, role=role, **defaults)
    try:
        if draft.split:
            write_split(draft.split, folder / "split")
        for file in draft.harness.files:
            copy = folder / "harness" / file.relative_to(draft.harness.root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy).chmod(0o755 if file.stat().st_mode & 0o100 else 0o644)
        for name, generated in draft.harness.generated.items():
            (folder / "harness" / name).write_text(generated, encoding="utf-8")
        for source in draft.folders:
            shutil.copytree(source, folder / source.name, ignore=shutil.ignore_patterns("__pycache__"))
        (folder / FILE_NAME).write_text(text, encoding="utf-8")
    except (OSError, UnicodeError) as error:
        for name in subfolders:
            shutil.rmtree(folder / name, ignore_errors=True)
        raise InputError(f"{folder} could not be written: {error}. Fix that, and run init again.") from error


def _is_hosted(spec: str | None) -> bool:
    """Return whether this is one of Anthropic's or OpenAI's own models, and not one that the user serves."""
    return bool(spec and spec.startswith(("anthropic:", "openai:")) and re.search(_HOSTED_NAME, spec))


def render(template: Path, **values: object) -> str:
    """Fill in a Jinja template. Its `toml` filter writes a string or a list as a TOML value."""
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    environment.filters["toml"] = partial(json.dumps, ensure_ascii=False)
    return environment.from_string(template.read_text(encoding="utf-8")).render(values)
