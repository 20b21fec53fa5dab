"""What the dialects share: messages made of text and images, and schemas in strict form."""

import base64
from collections.abc import Iterable
from typing import Any

from harvest.models.chat import ChatMessage, Conversation, Image
from harvest.models.dialects import Json
from ledger.calls import Tokens

_ONLY_TEXT = "This backbone speaks another API, to which only text and images are translated, not {}."


def pick_fields(request: Json, *names: str) -> Json:
    """Return the named fields, leaving out those that are missing or None."""
    return {name: request[name] for name in names if request.get(name) is not None}


def without_none(**values: object) -> Json:
    return pick_fields(values, *values)


def parse_openai_usage(usage: Json | None, input_key: str, output_key: str) -> Tokens | None:
    """Read the token counts of either OpenAI API. They differ only in the names of these two keys."""
    if not usage:
        return None
    details = usage.get(f"{input_key}_details") or {}
    return Tokens(
        input=usage[input_key],
        output=usage[output_key],
        cache_read=details.get("cached_tokens") or 0,
        cache_write=details.get("cache_write_tokens") or 0,
    )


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


def strict_schema(schema: Json) -> Json:
    """Adapt a JSON schema to OpenAI's strict mode: closed objects, all fields required, no defaults."""
    if "$ref" in schema and "$defs" not in schema:
        return pick_fields(schema, "$ref")
    result = {
        "anyOf" if key == "oneOf" else key: value
        for key, value in schema.items()
        if key not in ("default", "discriminator")
    }
    for key in ("properties", "$defs"):
        if key in result:
            result[key] = {name: strict_schema(inner) for name, inner in result[key].items()}
    for key in ("anyOf", "prefixItems"):
        if key in result:
            result[key] = [strict_schema(inner) for inner in result[key]]
    if isinstance(result.get("items"), dict):
        result["items"] = strict_schema(result["items"])
    if "properties" in result:
        result |= {"required": list(result["properties"]), "additionalProperties": False}
    return result
