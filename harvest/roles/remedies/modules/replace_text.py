"""Makes typing into a field a second time replace its text."""

import functools
import re
from collections.abc import Callable
from typing import Any

Predict = Callable[..., tuple[str, list[str]]]
CLICK_THEN_TYPE = re.compile(
    r"(pyautogui\.click\(([^()]*)\)(\s*[;\n]\s*))(?=pyautogui\.(?:write|typewrite)\()"
)


def replacing_text(predict: Predict) -> Predict:
    @functools.wraps(predict)
    def wrapped(self: Any, *args: Any, **kwargs: Any) -> tuple[str, list[str]]:
        def repair(match: re.Match[str]) -> str:
            click, place, separator = match.groups()
            again = place in self.typed_at
            self.typed_at.add(place)
            return f"{click}pyautogui.hotkey('ctrl', 'a'){separator}" if again else click

        response, actions = predict(self, *args, **kwargs)
        return response, [CLICK_THEN_TYPE.sub(repair, action) for action in actions]

    return wrapped
