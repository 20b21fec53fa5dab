"""Tells the model why its last action was refused, and asks again if it sends the same one."""

import functools
from collections.abc import Callable
from typing import Any

Predict = Callable[..., tuple[str, list[str]]]
NOTICE = "\n\nYour last action, {actions}, was refused: {error}"
AGAIN = "\nYou chose it again, and it was not sent. Choose another action."
MAX_CHARS = 300


def noticing_refusals(predict: Predict) -> Predict:
    @functools.wraps(predict)
    def wrapped(self: Any, instruction: str, *args: Any, **kwargs: Any) -> tuple[str, list[str]]:
        error = (args[0] if args else kwargs.get("obs") or kwargs["observation"]).get("error")
        if error:
            sent = "; ".join(self.last_sent)[:MAX_CHARS]
            instruction += NOTICE.format(actions=sent, error=str(error)[:MAX_CHARS])
        response, actions = predict(self, instruction, *args, **kwargs)
        if error and list(actions) == self.last_sent:
            response, actions = predict(self, instruction + AGAIN, *args, **kwargs)
        self.last_sent = list(actions)
        return response, actions

    return wrapped
