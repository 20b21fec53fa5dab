"""Adds rules on finishing to a browser-use agent's system prompt."""

from typing import Any

RULES = """\
Before you call done, read the request again and check each part of it against the page.
A change counts only once it is submitted and the page confirms it. If the page shows an error, correct it.
Before you report failure, try one other route, such as a menu, a search or another page of a list."""


def with_finish_rules(build: Any) -> Any:
    """Wraps `Agent`, and adds to its `extend_system_message`."""

    def built(*args: Any, **kwargs: Any) -> Any:
        theirs = kwargs.get("extend_system_message")
        return build(
            *args, **{**kwargs, "extend_system_message": f"{theirs}\n\n{RULES}" if theirs else RULES}
        )

    return built
