"""Makes an action agree with the agent's words, when those name one control or one text to type."""

import functools
import re
from collections.abc import Callable
from typing import Any

Predict = Callable[..., tuple[str, list[str]]]
NAME = r"[\"\u201c']([^\"\u201c\u201d'\n]{1,80})[\"\u201d'](?!\w)"
CLICKS = re.compile(rf"\b(?:click|tap)(?:ing)?(?: on)?(?: the)? {NAME}", re.IGNORECASE)
TYPES = re.compile(rf"\b(?:type|typing|write) {NAME}", re.IGNORECASE)
AT_POINT = re.compile(r"(pyautogui\.\w*[cC]lick\((?:x=)?)(-?[\d.]+)(,\s*(?:y=)?)(-?[\d.]+)")
AT_ID = re.compile(r"(?<![\w.])((?:dbl)?click\()(['\"])(\w+)\2")
TYPING = re.compile(r"(pyautogui\.(?:type)?write\(|\bfill\(['\"]\w+['\"],\s*)(['\"])((?:\\.|(?!\2).)*)\2")


def acting_as_said(predict: Predict) -> Predict:
    @functools.wraps(predict)
    def wrapped(self: Any, instruction: str, *args: Any, **kwargs: Any) -> tuple[str, list[str]]:
        obs = args[0] if args else kwargs.get("obs") or kwargs["observation"]
        response, actions = predict(self, instruction, *args, **kwargs)
        if len(actions) == 1:  # with more, it is unclear which one the words are about
            actions = [_retyped(_aimed(actions[0], str(response), obs), str(response))]
        return response, actions

    return wrapped


def _aimed(action: str, words: str, obs: dict[str, Any]) -> str:
    names = {name.casefold() for name in CLICKS.findall(words)}
    elements = obs.get("elements") or []
    ids = obs.get("element_ids") or [""] * len(elements)
    usable = [(e, id_) for e, id_ in zip(elements, ids, strict=True) if e.get("interactive", True)]
    meant = [(e, id_) for e, id_ in usable if e["name"].casefold() in names and e.get("showing", True)]
    points, clicked = AT_POINT.findall(action), AT_ID.findall(action)
    if len(names) != 1 or len(meant) != 1 or len(points) + len(clicked) != 1:
        return action
    ((box, element_id),) = meant
    if clicked:
        return AT_ID.sub(lambda match: f"{match[1]}{element_id!r}", action) if element_id else action
    x, y = float(points[0][1]) - box["x"], float(points[0][3]) - box["y"]
    if 0 <= x <= box["width"] and 0 <= y <= box["height"]:
        return action
    centre = box["x"] + box["width"] // 2, box["y"] + box["height"] // 2
    return AT_POINT.sub(lambda match: f"{match[1]}{centre[0]}{match[3]}{centre[1]}", action)


def _retyped(action: str, words: str) -> str:
    said, typed = set(TYPES.findall(words)), TYPING.findall(action)
    if len(said) != 1 or len(typed) != 1 or (text := said.pop()) in typed[0][2]:
        return action
    text += "\n" * typed[0][2].endswith("\\n")
    return TYPING.sub(lambda match: f"{match[1]}{text!r}", action)
