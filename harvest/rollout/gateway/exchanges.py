"""Turns a harness's call and the gateway's answer into the record of an exchange."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gaft import Exchange
from harvest.records import to_valid_utf8
from harvest_core.files import decode


class HarnessRequest(NamedTuple):
    """A harness's HTTP request to the gateway."""

    path: str
    body: bytes
    betas: str
    """The anthropic-beta header."""
    disconnected: Callable[[], bool]


def answered_exchange(request: HarnessRequest, answer: Any, text: str = "") -> Exchange:
    calls = list(_tool_calls(answer))
    action = json.dumps(calls if calls[1:] else calls[0], ensure_ascii=False) if calls else ""
    body = decode(request.body, "replace")
    return Exchange(request.path, body, json.dumps(answer), to_valid_utf8(text), to_valid_utf8(action))


def refused_exchange(request: HarnessRequest, reason: str) -> Exchange:
    return Exchange(request.path, decode(request.body, "replace"), error=to_valid_utf8(reason))


def _tool_calls(answer: Any) -> Iterator[dict[str, Any]]:
    """Yield the name and input of each tool call in an answer, in any of the three chat APIs."""
    message = answer["choices"][0]["message"] if "choices" in answer else answer
    for part in ("tool_calls", "content", "output"):
        for block in message[part] if isinstance(message.get(part), list) else ():
            match block:
                case {"type": "tool_use", "name": name, "input": given}:
                    yield {"name": name, "input": given}
                case {"type": "computer_call", "action": given}:
                    yield {"name": "computer", "input": given}
                case {"function": {"name": name, "arguments": text}} | {"name": name, "arguments": text}:
                    yield {"name": name, "input": _parse_json_or_keep(text)}


def _parse_json_or_keep(text: Any) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError, RecursionError):
        return text
