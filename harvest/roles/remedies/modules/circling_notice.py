"""Tells a browser-use agent, in its history, when it tries the same actions again on the same page."""

from __future__ import annotations

from typing import Any

NOTICE = "You had already tried exactly this on the same page, and it did not help. Find another way."


def noticing_circles(build: Any) -> Any:
    """Wraps `Agent`, and adds to the `on_step_end` hook of each run."""

    def built(*args: Any, **kwargs: Any) -> Any:
        agent = build(*args, **kwargs)
        run = agent.run

        async def run_watched(*args: Any, **kwargs: Any) -> Any:
            theirs = args[2] if len(args) > 2 else kwargs.pop("on_step_end", None)
            moves: list[str] = []

            async def after_step(agent: Any) -> None:
                _notice(agent, moves)
                if theirs is not None:
                    await theirs(agent)

            return await run(*args[:2], on_step_end=after_step, **kwargs)

        agent.run = run_watched
        return agent

    return built


def _notice(agent: Any, moves: list[str]) -> None:
    last = agent.history.history[-1] if agent.history.history else None
    if last is None or last.model_output is None or not agent.state.last_result:
        return
    actions = [action.model_dump(exclude_unset=True) for action in last.model_output.action]
    for action, element in zip(actions, last.state.interacted_element):  # noqa: B905
        for arguments in action.values():
            if element is not None and isinstance(arguments, dict):
                arguments["index"] = element.x_path  # an index changes when the page loads again
    if all(action.keys() & {"scroll", "wait", "done", "send_keys"} for action in actions):
        return  # these are often right twice
    if (move := repr((last.state.url, actions))) in moves:
        result = agent.state.last_result[-1]
        result.long_term_memory = f"{result.long_term_memory or result.extracted_content or ''}\n{NOTICE}"
    moves.append(move)
