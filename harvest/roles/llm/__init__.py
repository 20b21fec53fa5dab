"""The roles as a model plays them, and what they share."""

from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import ConfigDict

from harvest.models.chat import Conversation, Image, StrictSchema, StructuredModel
from harvest.roles.prompting import RolePrompts

Part = str | Image
T = TypeVar("T")


def _shorten(schema: dict[str, Any]) -> None:
    """Drop the titles, which repeat names, and the class's description, which repeats the prompt."""
    schema.pop("description", None)
    for field in (schema, *schema["properties"].values()):
        field.pop("title", None)


class RoleSchema(StrictSchema):
    """The base of the roles' reply schemas. Every request holds one, so they are kept short."""

    model_config = ConfigDict(json_schema_extra=_shorten)


class ModelRole:
    """The base of a role that a model plays. Its provider has its own, often lower, limit on concurrency."""

    max_concurrency = 32

    def __init__(self, model: StructuredModel, prompts: RolePrompts) -> None:
        self._model, self._prompts = model, prompts

    def _with_correction(self, asked: Conversation, reply: StrictSchema, problems: list[str]) -> Conversation:
        """Append the reply, and a request to correct its problems."""
        return asked.continued(reply, self._prompts.render("correction", problems=problems))


def by_short_name(prefix: str, items: Iterable[T], start: int = 1) -> dict[str, T]:
    """Name items R1, R2 and so on. Unlike ids, such names are easy to copy and alike in every campaign."""
    return {f"{prefix}{number}": item for number, item in enumerate(items, start)}
