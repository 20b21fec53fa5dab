"""browser-use's actions: an object with one key, such as `{"click": {"index": 5}}`."""

import json
from collections.abc import Callable
from typing import Any

from gaft.actions import Action, ActionKind, ElementRef
from gaft.languages.arguments import chord, number, position, text, wait

Arguments = dict[str, Any]
CLICKS_PER_PAGE = 7
# These leave the page as it is. The agent's files are its notes.
_LOOKS = (
    *("extract", "find_elements", "search_page", "screenshot", "dropdown_options", "save_as_pdf"),
    *("read_file", "write_file", "replace_file"),
)


def read(given: Arguments) -> list[Action]:
    ((name, arguments),) = ((name, value) for name, value in given.items() if value is not None)
    return [Action(ActionKind.look, text=name)] if name in _LOOKS else _READERS[name](arguments)


def _element(given: Arguments) -> ElementRef:
    return ElementRef(str(int(number(given["index"]))))


def _click(given: Arguments) -> list[Action]:
    if given.get("index") is not None:
        return [Action(ActionKind.click, element=_element(given))]
    return [Action(ActionKind.click, position(number(given["coordinate_x"]), given["coordinate_y"]))]


def _input(given: Arguments) -> list[Action]:
    replaces = bool(given.get("clear", True))
    return [Action(ActionKind.type, text=text(given["text"]), element=_element(given), replaces=replaces)]


def _scroll(given: Arguments) -> list[Action]:
    clicks = round(number(given.get("pages", 1)) * CLICKS_PER_PAGE)
    pane = _element(given) if given.get("index") else None
    return [Action(ActionKind.scroll, amount=-clicks if given.get("down", True) else clicks, element=pane)]


def _navigate(given: Arguments) -> list[Action]:
    tab = [Action(ActionKind.tab, text="new")] if given.get("new_tab") else []
    return [*tab, Action(ActionKind.navigate, text=text(given["url"]))]


def _done(given: Arguments) -> list[Action]:
    answer = text(given["text"]) if "text" in given else json.dumps(given["data"])
    return [Action(ActionKind.fail if given.get("success") is False else ActionKind.done, text=answer)]


_READERS: dict[str, Callable[[Arguments], list[Action]]] = {
    "click": _click,
    "input": _input,
    "select_dropdown": lambda given: [
        Action(ActionKind.select, text=text(given["text"]), element=_element(given))
    ],
    "upload_file": lambda given: [
        Action(ActionKind.upload, text=text(given["path"]), element=_element(given))
    ],
    "send_keys": lambda given: [Action(ActionKind.hotkey, keys=chord(given["keys"]))],
    "scroll": _scroll,
    "find_text": lambda given: [Action(ActionKind.scroll, text=text(given["text"]))],
    "navigate": _navigate,
    "search": lambda given: [Action(ActionKind.navigate, text=f"search: {text(given['query'])}")],
    "go_back": lambda _: [Action(ActionKind.navigate, text="back")],
    "switch": lambda given: [Action(ActionKind.tab, text=text(given["tab_id"]))],
    "close": lambda _: [Action(ActionKind.tab, text="close")],
    "wait": lambda given: wait(given.get("seconds", 3)),
    "done": _done,
}
