"""Prepares a harness's chat request for the backbone: checks it, pins it and, if need be, translates it."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from harvest.models.anthropic import Messages
from harvest.models.chat import ChatModel, ChatRequest, Decoding, Reply
from harvest.models.dialects import Dialect, Json, PassThroughModel
from harvest.models.openai import Completions, Responses
from harvest.models.prices import request_token_bound, token_upper_bound
from harvest.records import digest
from ledger.calls import Tokens

_DIALECTS: tuple[Dialect, ...] = (Completions(), Responses(), Messages())
CHAT_ROUTES = {f"/v1{dialect.path}": dialect for dialect in _DIALECTS}

# The harness runs these. Any other runs at the provider, is billed apart, and could reach the web or a model.
_CLIENT_TOOLS = ("function", "custom", "computer", "browser_toolset", "bash_", "text_editor_", "memory_")
_ATTACHMENTS = ("document", "file", "input_file", "input_audio", "audio_url", "video_url", "item_reference")
_SCHEMAS = ("input_schema", "parameters", "schema")


class PreparedCall(NamedTuple):
    """A call that is ready to send: the most tokens it can use, one try of it, and how to word its reply."""

    token_bound: Tokens
    send: Callable[[float], Reply]
    build_response: Callable[[Reply], Json]


def prepare_call(
    model: ChatModel, spec: str, dialect: Dialect, request: Json, decoding: Decoding, betas: str
) -> PreparedCall:
    """Pass the request through if the model speaks its API, and else translate its text and images.

    Raises ValueError, LookupError, TypeError or AttributeError if the request is wrong.
    """
    for tool in request.get("tools") or []:
        if not (tool.get("type") or "custom").startswith(_CLIENT_TOOLS):
            raise ValueError(f"The tool {tool['type']} would run at the provider, which is not allowed.")
    if isinstance(model, PassThroughModel) and model.speaks(dialect):
        pinned = model.pin_settings(dialect, request, decoding)
        images = list(_inline_images(pinned))
        text_bytes = len(json.dumps(pinned)) - sum(map(len, images))
        asked = betas.replace(" ", "").split(",")
        allowed = ",".join(beta for beta in asked if beta.startswith("computer-use-"))
        return PreparedCall(
            token_upper_bound(text_bytes, len(images), decoding.max_tokens),
            partial(model.send, dialect, pinned, {"anthropic-beta": allowed} if allowed else {}),
            lambda reply: reply.body or {},
        )
    list(_inline_images(dialect.pin_settings(request, spec, decoding)))
    name = f"backbone-{digest(request, decoding.seed)}"
    conversation = dialect.parse_conversation(request)
    given = request.get("stop") or request.get("stop_sequences") or []
    stops = (given,) if isinstance(given, str) else tuple(given)
    if not all(isinstance(stop, str) for stop in stops):
        raise ValueError("Each stop must be a string.")
    question = ChatRequest(conversation, decoding, _output_schema(request), name, stops)
    bound = request_token_bound(question)
    return PreparedCall(
        bound, partial(model.chat, question), lambda reply: dialect.build_response(reply, spec)
    )


def as_event_stream(dialect: Dialect, answer: Json) -> bytes:
    """Return a whole answer as server-sent events. It is metered even if the harness stops reading."""
    events = [
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in dialect.stream_events(answer)
    ]
    return "".join([*events, "data: [DONE]\n\n" * isinstance(dialect, Completions)]).encode()


def _output_schema(request: Json) -> Json | None:
    match request:
        case (
            {"response_format": {"json_schema": {"schema": dict(schema)}}}
            | {"text": {"format": {"schema": dict(schema)}}}
            | {"output_config": {"format": {"schema": dict(schema)}}}
        ):
            return schema
    return None


def _inline_images(node: Any) -> Iterator[str]:
    """Yield each inline image. Refuse what the provider would fetch, or would cost more than is reserved."""
    match node:
        case {"cache_control": {"ttl": "1h"}}:
            raise ValueError("The one-hour cache is not priced. Leave out ttl.")
        case {"type": kind} if kind in _ATTACHMENTS:
            raise ValueError(f"Only text and images are passed on, not {kind}.")
        case {"source": {"type": "base64", "data": str(data)}}:
            yield data
        case {"image_url": {"url": str(url)} | str(url)} if url.startswith("data:"):
            yield url
        case {"image_url": _} | {"file_id": str()} | {"source": dict()}:
            raise ValueError("Send each image inline, in base64.")
        case {"type": "tool_use"}:
            return
        case dict():
            for key, inner in node.items():
                if key not in _SCHEMAS:
                    yield from _inline_images(inner)
        case list():
            for inner in node:
                yield from _inline_images(inner)
