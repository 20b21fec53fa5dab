"""Tells a model that calls tools when it repeats a call that gave the same result before."""

from __future__ import annotations

from typing import Any

NOTICE = "You had already made this call, with the same result. Find another way."


def noticing_repeats(create: Any) -> Any:
    """Wraps `messages.create`. The caller's own list of messages is left as it is."""

    def created(*args: Any, **kwargs: Any) -> Any:
        return create(*args, **{**kwargs, "messages": _with_notices(list(kwargs["messages"]))})

    return created


def _with_notices(messages: list[Any]) -> list[Any]:
    """Earlier notices stay, so that the prompt's cache holds."""
    moves: list[Any] = []
    for number in range(1, len(messages)):
        calls = [
            (_get(call, "name"), _get(call, "input")) for call in _blocks(messages[number - 1], "tool_use")
        ]
        results = [_get(result, "content") for result in _blocks(messages[number], "tool_result")]
        if not calls or not results:
            continue
        # A second look is no loop, unless nothing came between.
        looks = any(word in repr(calls) for word in ("screenshot", "read_page", "get_page_text", "wait"))
        if (calls, results) in (moves[-1:] if looks else moves):
            content = [*_get(messages[number], "content"), {"type": "text", "text": NOTICE}]
            messages[number] = {"role": "user", "content": content}
        moves.append((calls, results))
    return messages


def _blocks(message: Any, kind: str) -> list[Any]:
    content = _get(message, "content")
    return [] if isinstance(content, str) else [block for block in content if _get(block, "type") == kind]


def _get(part: Any, key: str) -> Any:
    """A part is a dictionary, or an object from the SDK."""
    return part.get(key) if isinstance(part, dict) else getattr(part, key, None)
