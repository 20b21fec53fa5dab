"""What the model-driven roles share."""

from harvest.models.chat import Image, StructuredModel
from harvest.roles.prompting import RolePrompts

Part = str | Image


class ModelRole:
    max_concurrency = 32
    """Questions that may be open together. A provider has its own, often lower, limit on calls."""

    def __init__(self, model: StructuredModel, prompts: RolePrompts) -> None:
        self._model, self._prompts = model, prompts

    def _correction(self, problems: list[str]) -> str:
        return self._prompts.render("correction", problems=problems)
