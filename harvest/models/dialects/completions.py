"""OpenAI's Chat Completions API, which vLLM, llama.cpp and OpenRouter serve too."""

from collections.abc import Iterator

from harvest.errors import TransientError
from harvest.models.chat import ChatMessage, ChatRequest, Conversation, Decoding, Image, Reply
from harvest.models.dialects import Json
from harvest.models.dialects.content import conversation_of, given, only, strict
from ledger.calls import FinishReason, Tokens

_STOPS: dict[FinishReason, str] = {"complete": "stop", "cut_off": "length", "refused": "content_filter"}
_ENDINGS = {stop: ending for ending, stop in _STOPS.items()}


class Completions:
    path = "/chat/completions"

    def build_request(self, question: ChatRequest) -> Json:
        system = [{"role": "system", "content": question.system}] if question.system else []
        schema = question.schema and {"name": "reply", "strict": True, "schema": strict(question.schema)}
        return given(
            messages=[*system, *map(_message, question.conversation.turns)],
            response_format=schema and {"type": "json_schema", "json_schema": schema},
        )

    def pin_settings(self, request: Json, model: str, decoding: Decoding) -> Json:
        content = only(
            request, "messages", "tools", "tool_choice", "parallel_tool_calls", "response_format", "stop"
        )
        return content | given(
            model=model,
            max_tokens=decoding.max_tokens,
            temperature=decoding.temperature,
            top_p=decoding.top_p,
            reasoning_effort=decoding.effort,
            seed=decoding.seed,
        )

    def parse_reply(self, body: Json) -> Reply:
        choice, tokens = body["choices"][0], None
        message, stop = choice["message"], choice.get("finish_reason")
        if stop in ("error", "abort"):
            raise TransientError(f"The server gave up in mid-reply, with finish_reason {stop}.", billed=True)
        if usage := body.get("usage"):
            details = usage.get("prompt_tokens_details") or {}
            tokens = Tokens(
                input=usage["prompt_tokens"],
                output=usage["completion_tokens"],
                cache_read=details.get("cached_tokens") or 0,
                cache_write=details.get("cache_write_tokens") or 0,
            )
        content = message.get("refusal") or message.get("content") or ""
        text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        return Reply(
            text, "refused" if message.get("refusal") else _ENDINGS.get(stop, "complete"), tokens, body
        )

    def parse_conversation(self, request: Json) -> Conversation:
        return conversation_of(None, request["messages"], request)

    def build_response(self, reply: Reply, model: str) -> Json:
        tokens, message = reply.tokens or Tokens(), {"role": "assistant", "content": reply.text}
        return {
            "id": "chatcmpl-harvest",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": _STOPS[reply.ending]}],
            "usage": {
                "prompt_tokens": tokens.input,
                "completion_tokens": tokens.output,
                "total_tokens": tokens.input + tokens.output,
            },
        }

    def stream_events(self, body: Json) -> Iterator[Json]:
        choice = body["choices"][0]
        calls = [call | {"index": n} for n, call in enumerate(choice["message"].get("tool_calls") or [])]
        delta = choice["message"] | given(tool_calls=calls or None)
        chunk = {"index": 0, "delta": delta, "finish_reason": choice.get("finish_reason")}
        yield body | {"object": "chat.completion.chunk", "choices": [chunk]}


def _message(turn: ChatMessage) -> Json:
    texts = [part for part in turn.parts if isinstance(part, str)]
    # The chat templates of text-only models take a string alone.
    content = "\n\n".join(texts) if len(texts) == len(turn.parts) else list(map(_block, turn.parts))
    return {"role": turn.speaker, "content": content}


def _block(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": part.url}}
