"""OpenAI's Responses API."""

from collections.abc import Iterator

from harvest.errors import TransientError
from harvest.models.chat import ChatMessage, ChatRequest, Conversation, Decoding, Image, Reply
from harvest.models.dialects import Json
from harvest.models.dialects.content import (
    parse_messages,
    parse_openai_usage,
    pick_fields,
    strict_schema,
    without_none,
)
from ledger.calls import FinishReason, Tokens

_INCOMPLETE = {"cut_off": "max_output_tokens", "refused": "content_filter"}


class Responses:
    """The Dialect of `/v1/responses`."""

    path = "/responses"

    def build_request(self, request: ChatRequest) -> Json:
        schema = request.schema and {"name": "reply", "strict": True, "schema": strict_schema(request.schema)}
        return without_none(
            instructions=request.system or None,
            input=list(map(_format_message, request.conversation.turns)),
            text=schema and {"format": {"type": "json_schema", **schema}},
        )

    def pin_settings(self, request: Json, model: str, decoding: Decoding) -> Json:
        if stored := pick_fields(request, "previous_response_id", "conversation", "prompt"):
            raise ValueError(
                f"Nothing is stored, so {', '.join(stored)} cannot be used. Send the whole input."
            )
        content = pick_fields(request, "instructions", "input", "truncation", "include")
        content |= pick_fields(request, "tools", "tool_choice", "parallel_tool_calls")
        reasoning = pick_fields(request.get("reasoning") or {}, "summary") | without_none(
            effort=decoding.effort
        )
        return content | without_none(
            model=model,
            store=False,
            text=pick_fields(request.get("text") or {}, "format") or None,
            max_output_tokens=decoding.max_tokens,
            temperature=decoding.temperature,
            top_p=decoding.top_p,
            reasoning=reasoning or None,
        )

    def parse_reply(self, body: Json) -> Reply:
        if (status := body.get("status")) not in ("completed", "incomplete", None):
            raise TransientError(f"The response's status is {status}: {body.get('error')}", billed=True)
        parts = [part for item in body["output"] if item["type"] == "message" for part in item["content"]]
        reason = (body.get("incomplete_details") or {}).get("reason")
        ending: FinishReason = "cut_off" if status == "incomplete" else "complete"
        if reason == "content_filter" or any(part["type"] == "refusal" for part in parts):
            ending = "refused"
        tokens = parse_openai_usage(body.get("usage"), "input_tokens", "output_tokens")
        return Reply(
            "".join(part.get("text") or part.get("refusal") or "" for part in parts), ending, tokens, body
        )

    def parse_conversation(self, request: Json) -> Conversation:
        items = request["input"]
        messages = [{"role": "user", "content": items}] if isinstance(items, str) else items
        return parse_messages(request.get("instructions"), messages, request)

    def build_response(self, reply: Reply, model: str) -> Json:
        tokens, reason = reply.tokens or Tokens(), _INCOMPLETE.get(reply.ending)
        status = "incomplete" if reason else "completed"
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        message: Json = {"id": "msg_harvest", "type": "message", "role": "assistant", "status": status}
        return {
            "id": "resp_harvest",
            "object": "response",
            "created_at": 0,
            "model": model,
            "status": status,
            "incomplete_details": reason and {"reason": reason},
            "output": [message | {"content": content}],
            "usage": {
                "input_tokens": tokens.input,
                "output_tokens": tokens.output,
                "total_tokens": tokens.input + tokens.output,
            },
        }

    def stream_events(self, body: Json) -> Iterator[Json]:
        yield {"type": "response.created", "response": body | {"status": "in_progress", "output": []}}
        for index, item in enumerate(body["output"]):
            parts = item["content"] if item["type"] == "message" else []
            empty = item | {"content": []} if parts else item
            yield {"type": "response.output_item.added", "output_index": index, "item": empty}
            for number, part in enumerate(parts):
                place = {"item_id": item.get("id"), "output_index": index, "content_index": number}
                yield place | {"type": "response.content_part.added", "part": part | {"text": ""}}
                if part["type"] == "output_text":
                    yield place | {
                        "type": "response.output_text.delta",
                        "delta": part["text"],
                        "logprobs": [],
                    }
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield {"type": f"response.{body.get('status') or 'completed'}", "response": body}


def _format_message(message: ChatMessage) -> Json:
    texts = "".join(part for part in message.parts if isinstance(part, str))
    content = texts if message.speaker == "assistant" else list(map(_content_block, message.parts))
    return {"type": "message", "role": message.speaker, "content": content}  # llama.cpp needs the type


def _content_block(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    return {"type": "input_image", "image_url": part.url, "detail": "auto"}
