"""Has the agent look once more before it ends a task."""

import functools
from collections.abc import Callable
from typing import Any

Predict = Callable[..., tuple[str, list[str]]]
REMINDER = "\n\nYou were about to stop. First check each part of the task on the screen, and mend any gap."


def looking_twice(predict: Predict) -> Predict:
    @functools.wraps(predict)
    def wrapped(self: Any, instruction: str, *args: Any, **kwargs: Any) -> tuple[str, list[str]]:
        asked = instruction + REMINDER if self.wished_to_finish == 1 else instruction
        response, actions = predict(self, asked, *args, **kwargs)
        if self.wished_to_finish:
            self.wished_to_finish += 1
        elif actions and actions[-1] in ("DONE", "FAIL"):
            self.wished_to_finish = 1
            actions = [*actions[:-1], "WAIT"]
        return response, actions

    return wrapped
