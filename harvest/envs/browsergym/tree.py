"""Turns BrowserGym's accessibility tree into elements, each with its bid as its id."""

from collections.abc import Mapping
from typing import Any

from harvest.records import Element

MAX_NAME_CHARACTERS = 200
_CONTROLS = {
    *("button", "checkbox", "combobox", "link", "listbox", "menuitem", "option", "radio", "searchbox"),
    *("slider", "spinbutton", "switch", "tab", "textbox", "treeitem"),
}


def parse_elements(raw: Mapping[str, Any]) -> tuple[Element, ...]:
    """Return the elements, with boxes in the screenshot's pixels. One with no name takes its own text."""
    nodes, found = raw["axtree_object"]["nodes"], []
    texts = {n["nodeId"]: _ax_value(n, "name") for n in nodes if _ax_value(n, "role") == "StaticText"}
    for node in nodes:
        bid, role = node.get("browsergym_id"), _ax_value(node, "role")
        extra = raw["extra_element_properties"].get(bid, {})
        own_text = " ".join(texts[child] for child in node.get("childIds", ()) if child in texts)
        name = _ax_value(node, "name") or own_text
        interactive = role in _CONTROLS or bool(extra.get("clickable"))
        if not extra.get("bbox") or not (name or interactive):
            continue
        states = {each["name"]: _ax_value(each, "value").lower() for each in node.get("properties", ())}
        x, y, width, height = map(round, extra["bbox"])
        found.append(
            Element(
                role if interactive else "text",
                name[:MAX_NAME_CHARACTERS],
                x,
                y,
                width,
                height,
                interactive=interactive and states.get("disabled") != "true",
                showing=(extra.get("visibility") or 0) > 0,
                value=_ax_value(node, "value"),
                checked="true" in (states.get("checked"), states.get("selected")),
                focused=bid == raw["focused_element_bid"],
                id=bid,
            )
        )
    return tuple(found)


def _ax_value(node: Mapping[str, Any], key: str) -> str:
    return str(node.get(key, {}).get("value", ""))
