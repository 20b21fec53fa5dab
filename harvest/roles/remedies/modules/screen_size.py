"""Converts coordinates to the screen's present size, for an agent that goes on aiming at its first size."""

import functools
import re
import struct
from collections.abc import Callable
from typing import Any

Predict = Callable[..., tuple[str, list[str]]]
NUMBER = r"(-?\d+(?:\.\d+)?)"
CALL = r"pyautogui\.(?:\w*[cC]lick|moveTo|dragTo|mouseDown|mouseUp)\(\s*(?:x=)?"
POINTING = re.compile(rf"({CALL}|pyautogui\.[hv]?scroll\([^()]*\bx=){NUMBER}(,\s*(?:y=)?){NUMBER}")


def following_screen_size(predict: Predict) -> Predict:
    @functools.wraps(predict)
    def wrapped(self: Any, instruction: str, *args: Any, **kwargs: Any) -> tuple[str, list[str]]:
        screen = (args[0] if args else kwargs.get("obs") or kwargs["observation"])["screenshot"]
        response, actions = predict(self, instruction, *args, **kwargs)
        if not screen.startswith(b"\x89PNG"):
            return response, actions
        width, height = size = struct.unpack(">II", screen[16:24])
        old_width, old_height = self.first_screen_size = self.first_screen_size or size

        def convert(match: re.Match[str]) -> str:
            x, y = float(match[2]) * width / old_width, float(match[4]) * height / old_height
            return f"{match[1]}{round(x)}{match[3]}{round(y)}"

        if size != self.first_screen_size:
            actions = [POINTING.sub(convert, action) for action in actions]
        return response, actions

    return wrapped
