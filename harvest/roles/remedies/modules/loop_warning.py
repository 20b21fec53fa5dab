"""Tells the model when it is going round in circles."""

import functools
from collections.abc import Callable
from typing import Any

Predict = Callable[..., tuple[str, list[str]]]
WARNING = "\n\nYour last action was one that you had already tried on the same screen. Find another way."


def warning_of_loops(predict: Predict) -> Predict:
    @functools.wraps(predict)
    def wrapped(self: Any, instruction: str, *args: Any, **kwargs: Any) -> tuple[str, list[str]]:
        screen = (args[0] if args else kwargs.get("obs") or kwargs["observation"])["screenshot"]
        looping = bool(self.moves) and self.moves[-1] in self.moves[:-1]
        response, actions = predict(self, instruction + WARNING if looping else instruction, *args, **kwargs)
        self.moves.append((hash(screen), tuple(actions)))
        return response, actions

    return wrapped
