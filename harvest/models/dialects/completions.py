"""OpenAI's Chat Completions API, which vLLM, llama.cpp and OpenRouter serve too."""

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

_STOP_REASONS: dict[FinishReason, str] = {
    "complete": "stop",
    "cut_off": "length",
    "refused": "content_filter",
}
_FINISH_REASONS = {stop: ending for ending, stop in _STOP_REASONS.items()}


class Completions:
    """The Dialect of `/v1/chat/completions`."""

    path = "/chat/completions"

    def build_request(self, request: ChatRequest) -> Json:
        system = [{"role": "system", "content": request.system}] if request.system else []
        schema = request.schema and {"name": "reply", "strict": True, "schema": strict_schema(request.schema)}
        return without_none(
            messages=[*system, *map(_format_message, request.conversation.turns)],
            response_format=schema and {"type": "json_schema", "json_schema": schema},
        )

    def pin_settings(self, request: Json, model: str, decoding: Decoding) -> Json:
        content = pick_fields(
            request, "messages", "tools", "tool_choice", "parallel_tool_calls", "response_format", "stop"
        )
        return content | without_none(
            model=model,
            max_tokens=decoding.max_tokens,
            temperature=decoding.temperature,
            top_p=decoding.top_p,
            reasoning_effort=decoding.effort,
            seed=decoding.seed,
        )

    def parse_reply(self, body: Json) -> Reply:
        choice = body["choices"][0]
        message, stop = choice["message"], choice.get("finish_reason")
        if stop in ("error", "abort"):
            raise TransientError(f"The server gave up in mid-reply, with finish_reason {stop}.", billed=True)
        tokens = parse_openai_usage(body.get("usage"), "prompt_tokens", "completion_tokens")
        content = message.get("refusal") or message.get("content") or ""
        text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        return Reply(
            text, "refused" if message.get("refusal") else _FINISH_REASONS.get(stop, "complete"), tokens, body
        )

    def parse_conversation(self, request: Json) -> Conversation:
        return parse_messages(None, request["messages"], request)

    def build_response(self, reply: Reply, model: str) -> Json:
        tokens, message = reply.tokens or Tokens(), {"role": "assistant", "content": reply.text}
        return {
            "id": "chatcmpl-harvest",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": _STOP_REASONS[reply.ending]}],
            "usage": {
                "prompt_tokens": tokens.input,
                "completion_tokens": tokens.output,
                "total_tokens": tokens.input + tokens.output,
            },
        }

    def stream_events(self, body: Json) -> Iterator[Json]:
        choice = body["choices"][0]
        calls = [call | {"index": n} for n, call in enumerate(choice["message"].get("tool_calls") or [])]
        delta = choice["message"] | without_none(tool_calls=calls or None)
        chunk = {"index": 0, "delta": delta, "finish_reason": choice.get("finish_reason")}
        yield body | {"object": "chat.completion.chunk", "choices": [chunk]}


def _format_message(message: ChatMessage) -> Json:
    texts = [part for part in message.parts if isinstance(part, str)]
    # The chat templates of text-only models take a string alone.
    content = (
        "\n\n".join(texts) if len(texts) == len(message.parts) else list(map(_content_block, message.parts))
    )
    return {"role": message.speaker, "content": content}


def _content_block(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": part.url}}
