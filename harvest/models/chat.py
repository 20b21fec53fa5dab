"""Conversations with a model, in a form that no provider owns."""

import base64
import json
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Protocol, TypeVar, runtime_checkable

from pydantic import BaseModel, ConfigDict, Field

from harvest.errors import BadReplyError, RejectedError
from harvest_core.old_names import keep_old_names
from ledger.calls import FinishReason, Tokens

ResponseModel = TypeVar("ResponseModel", bound=BaseModel)
REQUEST_REFUSED = (BadReplyError, RejectedError)
"""The service works, but its model refuses this question or cannot take it."""


class StrictSchema(BaseModel):
    """A shape for the providers' strict modes: its fields have no defaults and none is a dictionary."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class TextReply(BaseModel):
    """A shape that asks for plain text and no JSON. A reply that was cut off is taken, if it validates."""

    temperature: ClassVar[float | None] = None
    text: str = Field(pattern=r"\S")


@dataclass(frozen=True)
class Image:
    """PNG or JPEG bytes."""

    data: bytes

    @property
    def kind(self) -> str:
        return "jpeg" if self.data.startswith(b"\xff\xd8") else "png"

    @property
    def encoded(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def url(self) -> str:
        return f"data:image/{self.kind};base64,{self.encoded}"


@dataclass(frozen=True)
class ChatMessage:
    speaker: Literal["user", "assistant"]
    parts: tuple[str | Image, ...]


@dataclass(frozen=True)
class Conversation:
    """Turns are only ever appended, so that providers can cache what came before."""

    system: str
    turns: tuple[ChatMessage, ...]

    @classmethod
    def opening(cls, system: str, *parts: str | Image) -> "Conversation":
        return cls(system, (ChatMessage("user", parts),))

    def continued(self, answer: BaseModel, *parts: str | Image) -> "Conversation":
        return self.after(answer.model_dump_json(), *parts)

    def after(self, answer: str, *parts: str | Image) -> "Conversation":
        added = (ChatMessage("assistant", (answer,)), ChatMessage("user", parts))
        return replace(self, turns=self.turns + added)


class StructuredModel(Protocol):
    """What a role or a judge is given: one model, with its replies stored and its spending capped."""

    def ask(self, conversation: Conversation, shape: type[ResponseModel]) -> ResponseModel:
        """The reply, checked against the shape. A failed call raises ModelError. Thread-safe."""


@dataclass(frozen=True)
class Decoding:
    """None leaves a setting to the provider."""

    max_tokens: int
    temperature: float | None = None
    top_p: float | None = None
    effort: str | None = None
    seed: int | None = None


@dataclass(frozen=True)
class ChatRequest:
    conversation: Conversation
    decoding: Decoding
    schema: dict[str, Any] | None = None
    name: str = "request"
    """Fit to name a folder, and the same when a resumed campaign asks again."""
    stop: tuple[str, ...] = ()
    """A local model's reply ends before the first of these."""
    options: int = 0
    """If not 0, the reply lists numbers from 1 to this. A local model can write nothing else."""

    @property
    def system(self) -> str:
        """The system prompt with the schema, as some servers ignore one that is sent apart."""
        if self.schema is None:
            return self.conversation.system
        return (
            f"{self.conversation.system}\n\nReply with one JSON object and nothing else. "
            f"It must fit this schema:\n{json.dumps(self.schema)}"
        ).lstrip()


@dataclass(frozen=True)
class Reply:
    text: str
    ending: FinishReason = "complete"
    tokens: Tokens | None = None
    """None if the server did not say."""
    body: dict[str, Any] | None = None
    """As the server sent it."""


@runtime_checkable
class ChatModel(Protocol):
    def chat(self, question: ChatRequest, seconds: float) -> Reply:
        """One try, which nobody awaits for more than `seconds`. Safe to call from several threads."""


keep_old_names(__name__)
