"""`anthropic:NAME`, which is Claude or any other server of the Messages API, and that API's format."""

import json
from collections.abc import Iterator
from urllib.parse import quote

from harvest.models.chat import ChatRequest, Conversation, Decoding, Image, Reply
from harvest.models.dialects import Dialect, Json, parse_messages, pick_fields, without_none
from harvest.models.http_provider import HttpProvider
from ledger.calls import FinishReason, Tokens

_CACHED = {"cache_control": {"type": "ephemeral"}}
_STOP_REASONS = {"complete": "end_turn", "cut_off": "max_tokens", "refused": "refusal"}
_FINISH_REASONS: dict[str, FinishReason] = {
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "pause_turn": "cut_off",
    "refusal": "refused",
}


class Messages:
    """The Dialect of `/v1/messages`."""

    path = "/messages"

    def build_request(self, request: ChatRequest) -> Json:
        from anthropic import transform_schema

        turns = request.conversation.turns
        contents = [[_content_block(part) for part in message.parts if part] for message in turns]
        # Other requests share the system prompt, and the next turn of this one shares all of it.
        for block in contents[-1][-1:]:
            block.update(_CACHED)
        schema = request.schema and {"type": "json_schema", "schema": transform_schema(request.schema)}
        return without_none(
            system=[_content_block(request.system) | _CACHED] if request.system else None,
            messages=[{"role": t.speaker, "content": c} for t, c in zip(turns, contents, strict=True)],
            output_config=schema and {"format": schema},
        )

    def pin_settings(self, request: Json, model: str, decoding: Decoding) -> Json:
        output_format = pick_fields(request.get("output_config") or {}, "format")
        content = ("system", "messages", "tools", "tool_choice", "stop_sequences", "cache_control")
        return pick_fields(request, *content) | without_none(
            model=model,
            max_tokens=decoding.max_tokens,
            # 1 is the default, and newer models refuse the setting.
            temperature=None if decoding.temperature == 1 else decoding.temperature,
            top_p=decoding.top_p,
            output_config=(output_format | without_none(effort=decoding.effort)) or None,
        )

    def parse_reply(self, body: Json) -> Reply:
        text = "".join(block["text"] for block in body["content"] if block["type"] == "text")
        stop, tokens = body["stop_reason"], None
        usage = body.get("usage") or {}
        if usage.get("input_tokens") is not None and usage.get("output_tokens") is not None:
            read, write = (usage.get(f"cache_{kind}_input_tokens") or 0 for kind in ("read", "creation"))
            tokens = Tokens(
                input=usage["input_tokens"] + read + write,
                output=usage["output_tokens"],
                cache_read=read,
                cache_write=write,
            )
        ending = _FINISH_REASONS.get(stop, "complete")
        return Reply("" if stop == "schema_enforcement_failed" else text, ending, tokens, body)

    def parse_conversation(self, request: Json) -> Conversation:
        return parse_messages(request.get("system"), request["messages"], request)

    def build_response(self, reply: Reply, model: str) -> Json:
        tokens = reply.tokens or Tokens()
        return {
            "id": "msg_harvest",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [_content_block(reply.text)],
            "stop_reason": _STOP_REASONS[reply.ending],
            "stop_sequence": None,
            "usage": {"input_tokens": tokens.input, "output_tokens": tokens.output},
        }

    def stream_events(self, body: Json) -> Iterator[Json]:
        yield {"type": "message_start", "message": body | {"content": [], "stop_reason": None}}
        for index, block in enumerate(body["content"]):
            empty: Json = {}
            delta: Json = {}
            if block["type"] == "text":
                empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
            elif block["type"] == "tool_use":
                empty = {"input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            if delta:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        stop = pick_fields(body, "stop_reason", "stop_sequence")
        yield {"type": "message_delta", "delta": stop, "usage": body.get("usage")}
        yield {"type": "message_stop"}


class AnthropicModel(HttpProvider):
    provider = "anthropic"
    prefix = "/v1"
    dialect = Messages()

    def speaks(self, dialect: Dialect) -> bool:
        return isinstance(dialect, Messages)

    def fingerprint(self) -> str:
        """Return the id of the model that the name is an alias for."""
        return str(self._get_json(f"/models/{quote(self.name, safe='')}").get("id", self.name))


def _content_block(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": f"image/{part.kind}", "data": part.encoded}
    return {"type": "image", "source": source}
