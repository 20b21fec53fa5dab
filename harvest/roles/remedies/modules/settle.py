"""Gives a slow screen time to answer before the agent concludes that nothing happened."""

import functools
from collections.abc import Callable
from typing import Any

Predict = Callable[..., tuple[str, list[str]]]


def settling(predict: Predict) -> Predict:
    @functools.wraps(predict)
    def wrapped(self: Any, instruction: str, *args: Any, **kwargs: Any) -> tuple[str, list[str]]:
        screen = (args[0] if args else kwargs.get("obs") or kwargs["observation"])["screenshot"]
        if screen == self.acted_on:
            self.acted_on = None
            return "The screen has not changed yet, so I wait.", ["WAIT"]
        self.acted_on = screen
        return predict(self, instruction, *args, **kwargs)

    return wrapped
