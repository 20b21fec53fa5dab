"""The three HTTP APIs for chat. Harvest both sends each to providers and serves it to harnesses."""

from collections.abc import Iterator
from typing import Any, Protocol

from harvest.models.chat import ChatRequest, Conversation, Decoding, Reply

Json = dict[str, Any]


class Dialect(Protocol):
    """Converts between one chat API's JSON and Harvest's own types, in both directions."""

    path: str
    """The API's route, below /v1."""

    def build_request(self, request: ChatRequest) -> Json:
        """Return a request's content as JSON, which `pin_settings` completes."""

    def pin_settings(self, request: Json, model: str, decoding: Decoding) -> Json:
        """Keep only the request's content, and add this model and decoding."""

    def parse_reply(self, body: Json) -> Reply: ...

    def parse_conversation(self, request: Json) -> Conversation:
        """Read a request's text and images, for a model that does not speak this dialect."""

    def build_response(self, reply: Reply, model: str) -> Json: ...

    def stream_events(self, body: Json) -> Iterator[Json]:
        """Split a whole response into the events of a stream."""
