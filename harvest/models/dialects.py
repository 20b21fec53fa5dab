"""What the three HTTP APIs for chat share. Harvest sends each to providers, and serves it to harnesses."""

import base64
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol, runtime_checkable

from harvest.models.chat import ChatMessage, ChatRequest, Conversation, Decoding, Image, Reply

Json = dict[str, Any]
_ONLY_TEXT = "This backbone speaks another API, to which only text and images are translated, not {}."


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


@runtime_checkable
class PassThroughModel(Protocol):
    """A model that takes a harness's request untranslated, so that tools and output formats reach it."""

    def speaks(self, dialect: Dialect) -> bool:
        """Return whether the model takes requests in this chat API."""

    def pin_settings(self, dialect: Dialect, request: Json, decoding: Decoding) -> Json:
        """Return the request with this model's name and the given decoding in place of its own."""

    def send(self, dialect: Dialect, request: Json, headers: Mapping[str, str], seconds: float) -> Reply:
        """Send a pinned request once. The harness gets the reply's `body`."""


def pick_fields(request: Json, *names: str) -> Json:
    """Return the named fields, leaving out those that are missing or None."""
    return {name: request[name] for name in names if request.get(name) is not None}


def without_none(**values: object) -> Json:
    return pick_fields(values, *values)


def parse_messages(system: Any, messages: Iterable[Json], request: Json) -> Conversation:
    """Build a conversation from a request's messages. Raise ValueError for all but text and images."""
    if request.get("tools"):
        raise ValueError(_ONLY_TEXT.format("tools"))
    instructions, turns = _parse_content(system or []), []
    for message in messages:
        role = message.get("role")
        if role in ("system", "developer"):
            instructions += _parse_content(message["content"])
        elif role in ("user", "assistant"):
            turns.append(ChatMessage(role, _parse_content(message["content"])))
        else:
            raise ValueError(_ONLY_TEXT.format(repr(role or message.get("type"))))
    if not turns:
        raise ValueError("The request holds no message.")
    return Conversation("\n\n".join(part for part in instructions if isinstance(part, str)), tuple(turns))


def _parse_content(content: str | list[Json]) -> tuple[str | Image, ...]:
    return (content,) if isinstance(content, str) else tuple(map(_parse_block, content))


def _parse_block(block: Json) -> str | Image:
    match block:
        case {"text": str(text)}:
            return text
        case {"source": {"data": str(data)}} | {"image_url": {"url": str(data)} | str(data)}:
            return Image(base64.b64decode(data.rpartition(",")[2]))
    raise ValueError(_ONLY_TEXT.format(repr(block["type"])))
