"""`openai:NAME`, which is OpenAI or a server like it, and the formats of OpenAI's two chat APIs."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from harvest.config import ModelSettings
from harvest.errors import TransientError
from harvest.models.chat import ChatMessage, ChatRequest, Conversation, Decoding, Image, Reply
from harvest.models.dialects import Dialect, Json, parse_messages, pick_fields, without_none
from harvest.models.http_provider import HttpProvider
from harvest.records import digest
from ledger.calls import FinishReason, Tokens

_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")
_STOP_REASONS = {"complete": "stop", "cut_off": "length", "refused": "content_filter"}
_FINISH_REASONS: dict[str, FinishReason] = {"length": "cut_off", "content_filter": "refused"}
_INCOMPLETE_REASONS = {"cut_off": "max_output_tokens", "refused": "content_filter"}


class OpenAIModel(HttpProvider):
    """Calls OpenAI through Responses, and other servers through Chat Completions."""

    provider = "openai"

    def configure(self, settings: ModelSettings, folder: Path) -> None:
        super().configure(settings, folder)
        host = urlsplit(self._base_url or "").hostname
        self._is_openai = host is None or host.endswith((".openai.com", ".openai.azure.com"))
        api = settings.api or ("responses" if self._is_openai else "chat")
        self.dialect = Responses() if api == "responses" else Completions()

    def speaks(self, dialect: Dialect) -> bool:
        return isinstance(dialect, Completions if self._settings.api == "chat" else (Completions, Responses))

    def pin_settings(self, dialect: Dialect, request: Json, decoding: Decoding) -> Json:
        request = super().pin_settings(dialect, request, decoding)
        if self._is_openai:
            if "max_tokens" in request:
                request["max_completion_tokens"] = request.pop("max_tokens")
            if request.get("temperature") == 1:  # the default, and reasoning models refuse the setting
                del request["temperature"]
            request.pop("seed", None)
            opening = request.get("instructions") or request.get("messages", [])[:1]
            request["prompt_cache_key"] = digest(opening)
        return request

    def fingerprint(self) -> str:
        """Return the weights' name, as vLLM lists it. llama.cpp serves its one model under any name."""
        listed = [model for model in self._get_json("/models").get("data") or [] if isinstance(model, dict)]
        served = [model for model in listed if model.get("id") == self.name] or listed
        return str(served[0].get("root") or served[0].get("id")) if len(served) == 1 else self.name


class Completions:
    """The Dialect of `/v1/chat/completions`, which vLLM, llama.cpp and OpenRouter serve too."""

    path = "/chat/completions"

    def build_request(self, request: ChatRequest) -> Json:
        system = [{"role": "system", "content": request.system}] if request.system else []
        schema = request.schema and {"name": "reply", "strict": True, "schema": strict_schema(request.schema)}
        return without_none(
            messages=[*system, *map(self._format_message, request.conversation.turns)],
            response_format=schema and {"type": "json_schema", "json_schema": schema},
        )

    def pin_settings(self, request: Json, model: str, decoding: Decoding) -> Json:
        return pick_fields(request, "messages", "response_format", "stop", *_TOOL_FIELDS) | without_none(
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
        tokens = _parse_usage(body.get("usage"), "prompt_tokens", "completion_tokens")
        content = message.get("refusal") or message.get("content") or ""
        text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        ending = "refused" if message.get("refusal") else _FINISH_REASONS.get(stop, "complete")
        return Reply(text, ending, tokens, body)

    def parse_conversation(self, request: Json) -> Conversation:
        return parse_messages(None, request["messages"], request)

    def build_response(self, reply: Reply, model: str) -> Json:
        message = {"role": "assistant", "content": reply.text}
        return {
            "id": "chatcmpl-harvest",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": _STOP_REASONS[reply.ending]}],
            "usage": _format_usage(reply.tokens, "prompt_tokens", "completion_tokens"),
        }

    def stream_events(self, body: Json) -> Iterator[Json]:
        choice = body["choices"][0]
        calls = [call | {"index": n} for n, call in enumerate(choice["message"].get("tool_calls") or [])]
        delta = choice["message"] | without_none(tool_calls=calls or None)
        chunk = {"index": 0, "delta": delta, "finish_reason": choice.get("finish_reason")}
        yield body | {"object": "chat.completion.chunk", "choices": [chunk]}

    def _format_message(self, message: ChatMessage) -> Json:
        texts = [part for part in message.parts if isinstance(part, str)]
        if len(texts) == len(message.parts):  # the chat templates of text-only models take a string alone
            return {"role": message.speaker, "content": "\n\n".join(texts)}
        return {"role": message.speaker, "content": list(map(self._content_block, message.parts))}

    def _content_block(self, part: str | Image) -> Json:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        return {"type": "image_url", "image_url": {"url": part.url}}


class Responses:
    """The Dialect of `/v1/responses`."""

    path = "/responses"

    def build_request(self, request: ChatRequest) -> Json:
        schema = request.schema and {"name": "reply", "strict": True, "schema": strict_schema(request.schema)}
        return without_none(
            instructions=request.system or None,
            input=list(map(self._format_message, request.conversation.turns)),
            text=schema and {"format": {"type": "json_schema", **schema}},
        )

    def pin_settings(self, request: Json, model: str, decoding: Decoding) -> Json:
        if stored := pick_fields(request, "previous_response_id", "conversation", "prompt"):
            names = ", ".join(stored)
            raise ValueError(f"Nothing is stored, so {names} cannot be used. Send the whole input.")
        content = pick_fields(request, "instructions", "input", "truncation", "include", *_TOOL_FIELDS)
        summary = pick_fields(request.get("reasoning") or {}, "summary")
        return content | without_none(
            model=model,
            store=False,
            text=pick_fields(request.get("text") or {}, "format") or None,
            max_output_tokens=decoding.max_tokens,
            temperature=decoding.temperature,
            top_p=decoding.top_p,
            reasoning=(summary | without_none(effort=decoding.effort)) or None,
        )

    def parse_reply(self, body: Json) -> Reply:
        if (status := body.get("status")) not in ("completed", "incomplete", None):
            raise TransientError(f"The response's status is {status}: {body.get('error')}", billed=True)
        parts = [part for item in body["output"] if item["type"] == "message" for part in item["content"]]
        reason = (body.get("incomplete_details") or {}).get("reason")
        ending: FinishReason = "cut_off" if status == "incomplete" else "complete"
        if reason == "content_filter" or any(part["type"] == "refusal" for part in parts):
            ending = "refused"
        tokens = _parse_usage(body.get("usage"), "input_tokens", "output_tokens")
        text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
        return Reply(text, ending, tokens, body)

    def parse_conversation(self, request: Json) -> Conversation:
        items = request["input"]
        messages = [{"role": "user", "content": items}] if isinstance(items, str) else items
        return parse_messages(request.get("instructions"), messages, request)

    def build_response(self, reply: Reply, model: str) -> Json:
        reason = _INCOMPLETE_REASONS.get(reply.ending)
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
            "usage": _format_usage(reply.tokens, "input_tokens", "output_tokens"),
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
                    delta = {"type": "response.output_text.delta", "delta": part["text"], "logprobs": []}
                    yield place | delta
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield {"type": f"response.{body.get('status') or 'completed'}", "response": body}

    def _format_message(self, message: ChatMessage) -> Json:
        texts = "".join(part for part in message.parts if isinstance(part, str))
        content = texts if message.speaker == "assistant" else list(map(self._content_block, message.parts))
        return {"type": "message", "role": message.speaker, "content": content}  # llama.cpp needs the type

    def _content_block(self, part: str | Image) -> Json:
        if isinstance(part, str):
            return {"type": "input_text", "text": part}
        return {"type": "input_image", "image_url": part.url, "detail": "auto"}


def _parse_usage(usage: Json | None, input_key: str, output_key: str) -> Tokens | None:
    """Read the token counts of either OpenAI API. They differ only in the names of these two keys."""
    if not usage or usage.get(input_key) is None or usage.get(output_key) is None:
        return None
    details, output = usage.get(f"{input_key}_details") or {}, usage[output_key]
    # Some servers leave reasoning out of the output, and count it only in the details or the total.
    reasoning = (usage.get(f"{output_key}_details") or {}).get("reasoning_tokens") or 0
    output += reasoning if reasoning > output else 0
    return Tokens(
        input=usage[input_key],
        output=max(output, (usage.get("total_tokens") or 0) - usage[input_key]),
        cache_read=details.get("cached_tokens") or 0,
        cache_write=details.get("cache_write_tokens") or 0,
    )


def _format_usage(tokens: Tokens | None, input_key: str, output_key: str) -> Json:
    used = tokens or Tokens()
    return {input_key: used.input, output_key: used.output, "total_tokens": used.input + used.output}


def strict_schema(schema: Json) -> Json:
    """Adapt a JSON schema to OpenAI's strict mode: closed objects, all fields required, no defaults."""
    if "$ref" in schema and "$defs" not in schema:
        return pick_fields(schema, "$ref")
    result: Json = {}
    for key, value in schema.items():
        if key in ("properties", "$defs"):
            result[key] = {name: strict_schema(inner) for name, inner in value.items()}
        elif key in ("anyOf", "oneOf", "prefixItems"):
            result["anyOf" if key == "oneOf" else key] = [strict_schema(inner) for inner in value]
        elif key not in ("default", "discriminator"):
            result[key] = strict_schema(value) if key == "items" and isinstance(value, dict) else value
    if "properties" in result:
        result |= {"required": list(result["properties"]), "additionalProperties": False}
    return result
