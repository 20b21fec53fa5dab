"""Repairs pointer coordinates that cannot be on the screen."""

import functools
import re
import struct
from collections.abc import Callable
from typing import Any

Predict = Callable[..., tuple[str, list[str]]]
NUMBER = r"(-?\d+(?:\.\d+)?)"
POINTING = re.compile(rf"(pyautogui\.(?:\w*[cC]lick|moveTo|dragTo)\((?:x=)?){NUMBER}(,\s*(?:y=)?){NUMBER}")


def keeping_on_screen(predict: Predict) -> Predict:
    @functools.wraps(predict)
    def wrapped(self: Any, instruction: str, *args: Any, **kwargs: Any) -> tuple[str, list[str]]:
        screen = (args[0] if args else kwargs.get("obs") or kwargs["observation"])["screenshot"]
        response, actions = predict(self, instruction, *args, **kwargs)
        if screen.startswith(b"\x89PNG"):
            repair = functools.partial(_repair, *struct.unpack(">II", screen[16:24]))
            actions = [POINTING.sub(repair, action) for action in actions]
        return response, actions

    return wrapped


def _repair(width: int, height: int, match: re.Match[str]) -> str:
    x, y = float(match[2]), float(match[4])
    if 0 < x < 1 and 0 < y < 1:
        x, y = x * width, y * height
    return f"{match[1]}{min(max(round(x), 0), width - 1)}{match[3]}{min(max(round(y), 0), height - 1)}"
