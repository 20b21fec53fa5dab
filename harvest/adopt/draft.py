"""A harness as `init` drafts it, before anything is written."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2

from harvest.config import HarnessSettings


@dataclass(frozen=True)
class Adoption:
    found: str
    """What was found, as a phrase."""
    root: Path
    """The folder of the user's that the harness's top stands for."""
    files: tuple[Path, ...]
    added: Mapping[str, str]
    settings: HarnessSettings
    backbone: str | None = None
    """The model that the agent names as its default."""
    grounds: bool = False
    notes: tuple[str, ...] = ()
    environment: str = "desktop"
    """The kind of environment that the campaign starts with."""
    kinds: tuple[str, ...] = ()
    """The only kinds that the agent can run in, if it is bound to some."""


def render(template: str, **values: object) -> str:
    return _templates().get_template(f"{template}.jinja").render(values)


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
