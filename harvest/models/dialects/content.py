"""What the dialects share: messages made of text and images, and schemas in strict form."""

import base64
from collections.abc import Iterable
from typing import Any

from harvest.models.chat import ChatMessage, Conversation, Image
from harvest.models.dialects import Json

_ONLY_TEXT = "This backbone speaks another API, to which only text and images are translated, not {}."


def only(request: Json, *names: str) -> Json:
    return {name: request[name] for name in names if request.get(name) is not None}


def given(**values: object) -> Json:
    return only(values, *values)


def conversation_of(system: Any, messages: Iterable[Json], request: Json) -> Conversation:
    if request.get("tools"):
        raise ValueError(_ONLY_TEXT.format("tools"))
    instructions, turns = _parts(system or []), []
    for message in messages:
        role = message.get("role")
        if role in ("system", "developer"):
            instructions += _parts(message["content"])
        elif role in ("user", "assistant"):
            turns.append(ChatMessage(role, _parts(message["content"])))
        else:
            raise ValueError(_ONLY_TEXT.format(repr(role or message.get("type"))))
    if not turns:
        raise ValueError("The request holds no message.")
    return Conversation("\n\n".join(part for part in instructions if isinstance(part, str)), tuple(turns))


def _parts(content: str | list[Json]) -> tuple[str | Image, ...]:
    return (content,) if isinstance(content, str) else tuple(map(_part, content))


def _part(block: Json) -> str | Image:
    match block:
        case {"text": str(text)}:
            return text
        case {"source": {"data": str(data)}} | {"image_url": {"url": str(data)} | str(data)}:
            return Image(base64.b64decode(data.rpartition(",")[2]))
    raise ValueError(_ONLY_TEXT.format(repr(block["type"])))


def strict(schema: Json) -> Json:
    """OpenAI's strict mode wants closed objects with every property required, and no default or oneOf."""
    if "$ref" in schema and "$defs" not in schema:
        return only(schema, "$ref")
    result = {
        "anyOf" if key == "oneOf" else key: value
        for key, value in schema.items()
        if key not in ("default", "discriminator")
    }
    for key in ("properties", "$defs"):
        if key in result:
            result[key] = {name: strict(inner) for name, inner in result[key].items()}
    for key in ("anyOf", "prefixItems"):
        if key in result:
            result[key] = [strict(inner) for inner in result[key]]
    if isinstance(result.get("items"), dict):
        result["items"] = strict(result["items"])
    if "properties" in result:
        result |= {"required": list(result["properties"]), "additionalProperties": False}
    return result
