"""The three HTTP APIs for chat. Each is both spoken to providers and served to harnesses."""

from collections.abc import Iterator
from typing import Any, Protocol

from harvest.models.chat import ChatRequest, Conversation, Decoding, Reply

Json = dict[str, Any]


class Dialect(Protocol):
    path: str
    """Below /v1."""

    def build_request(self, question: ChatRequest) -> Json:
        """The content of a request, which `pinned` completes."""

    def pin_settings(self, request: Json, model: str, decoding: Decoding) -> Json:
        """Only the fields that are content, with this model and decoding."""

    def parse_reply(self, body: Json) -> Reply: ...

    def parse_conversation(self, request: Json) -> Conversation:
        """For a model that does not speak this dialect. Only text and images carry over."""

    def build_response(self, reply: Reply, model: str) -> Json: ...

    def stream_events(self, body: Json) -> Iterator[Json]:
        """A whole answer as the events of a stream."""
