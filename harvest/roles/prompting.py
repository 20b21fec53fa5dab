"""The roles' prompts."""

from pathlib import Path

from harvest.models.prompting import PromptFiles


class RolePrompts(PromptFiles):
    builtin_folder = Path(__file__).parent / "prompts"
