"""The types of values in the settings: paths, and the specs of models and roles."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from pydantic_core import CoreSchema, core_schema

VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
PathText = Annotated[str, Field(pattern=r"^[^\x00]+$", max_length=4000)]


def anchor(path: str, campaign: Path) -> str:
    """Make a path absolute, counting from the campaign. Links stay, as a virtual environment needs them."""
    return str(campaign.absolute() / os.path.expanduser(path))  # noqa: PTH111 - it never raises


class _Spec(str):
    """A string that pydantic converts to this class, and stores as plain text."""

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema())


class ModelSpec(_Spec):
    """`PROVIDER:NAME`, such as `openai:gpt-5`. The provider is a short name or a class's dotted path."""

    def __init__(self, text: str) -> None:
        self.provider, _, self.name = text.partition(":")


class RoleSpec(_Spec):
    """Who plays a role: `builtin`, a class's dotted path, a model's spec, or `command:` and a command."""

    def __init__(self, text: str) -> None:
        spec = ModelSpec(text)
        self.builtin = text == "builtin"
        self.command = spec.name if text.startswith("command:") else None
        self.model = spec if ":" in text and self.command is None else None
