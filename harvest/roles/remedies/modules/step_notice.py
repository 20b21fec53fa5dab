"""Tells an agent that runs its own loop, as a step's `error`, when it is going round in circles."""

from __future__ import annotations

import functools
import inspect
from typing import Any

NOTICE = "You had already tried this action on the same screen. Find another way."


def with_step_notice(run: Any) -> Any:
    """Wraps `run(instruction, env)`, and gives it an `env` that watches its steps."""

    @functools.wraps(run)
    def wrapped(self: Any, instruction: str, env: Any, *args: Any, **kwargs: Any) -> Any:
        return run(self, instruction, _Watched(env), *args, **kwargs)

    @functools.wraps(run)
    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return await wrapped(*args, **kwargs)

    return awaited if inspect.iscoroutinefunction(run) else wrapped


class _Watched:
    def __init__(self, env: Any) -> None:
        self._env, self._screen = env, 0
        self._moves: list[tuple[int, str]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def observe(self) -> Any:
        obs = self._env.observe()
        self._screen = hash(obs["screenshot"])
        return self._noted(obs)

    def step(self, action: Any, *args: Any, **kwargs: Any) -> Any:
        self._moves.append((self._screen, repr(action)))
        obs = self._env.step(action, *args, **kwargs)
        self._screen = hash(obs["screenshot"])
        return self._noted(obs)

    def _noted(self, obs: Any) -> Any:
        if not self._moves or self._moves[-1] not in self._moves[:-1]:
            return obs
        return {**obs, "error": f"{obs.get('error') or ''} {NOTICE}".strip()}
