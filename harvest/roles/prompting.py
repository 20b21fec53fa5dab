"""The roles' prompts."""

from pathlib import Path

from harvest.models.prompting import PromptFiles


class RolePrompts(PromptFiles):
    """The roles' Jinja prompts, with any that the user overrides."""

    builtin_folder = Path(__file__).parent / "prompts"
