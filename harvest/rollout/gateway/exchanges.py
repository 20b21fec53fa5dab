"""Turns a harness's call and the gateway's answer into the record of an exchange."""

import json
from collections.abc import Iterator
from typing import Any

from gaft import Exchange
from harvest.records import to_valid_utf8
from harvest.rollout.gateway.endpoint import Post


def answered(post: Post, answer: Any, text: str = "") -> Exchange:
    calls = list(_tool_calls(answer))
    action = json.dumps(calls if calls[1:] else calls[0], ensure_ascii=False) if calls else ""
    return Exchange(post.path, _request(post), json.dumps(answer), to_valid_utf8(text), to_valid_utf8(action))


def refused(post: Post, reason: str) -> Exchange:
    return Exchange(post.path, _request(post), error=to_valid_utf8(reason))


def _request(post: Post) -> str:
    return post.body.decode(errors="replace")


def _tool_calls(answer: Any) -> Iterator[dict[str, Any]]:
    """In any of the three chat APIs."""
    message = answer["choices"][0]["message"] if "choices" in answer else answer
    for part in ("tool_calls", "content", "output"):
        for block in message[part] if isinstance(message.get(part), list) else ():
            match block:
                case {"type": "tool_use", "name": name, "input": given}:
                    yield {"name": name, "input": given}
                case {"type": "computer_call", "action": given}:
                    yield {"name": "computer", "input": given}
                case {"function": {"name": name, "arguments": text}} | {"name": name, "arguments": text}:
                    yield {"name": name, "input": _arguments(text)}


def _arguments(text: Any) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError, RecursionError):
        return text
