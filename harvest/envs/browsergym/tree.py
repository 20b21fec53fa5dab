"""BrowserGym's accessibility tree as elements, each with its bid as its id."""

from collections.abc import Mapping
from typing import Any

from harvest.records import Element

MAX_NAME_CHARACTERS = 200
_CONTROLS = {
    *("button", "checkbox", "combobox", "link", "listbox", "menuitem", "option", "radio", "searchbox"),
    *("slider", "spinbutton", "switch", "tab", "textbox", "treeitem"),
}


def elements_in(raw: Mapping[str, Any]) -> tuple[Element, ...]:
    """Boxes are in the screenshot's pixels. An element with no name takes its own text."""
    nodes, found = raw["axtree_object"]["nodes"], []
    texts = {node["nodeId"]: _value(node, "name") for node in nodes if _value(node, "role") == "StaticText"}
    for node in nodes:
        bid, role = node.get("browsergym_id"), _value(node, "role")
        extra = raw["extra_element_properties"].get(bid, {})
        own_text = " ".join(texts[child] for child in node.get("childIds", ()) if child in texts)
        name, interactive = (
            _value(node, "name") or own_text,
            role in _CONTROLS or bool(extra.get("clickable")),
        )
        if not extra.get("bbox") or not (name or interactive):
            continue
        states = {each["name"]: _value(each, "value").lower() for each in node.get("properties", ())}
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
                value=_value(node, "value"),
                checked="true" in (states.get("checked"), states.get("selected")),
                focused=bid == raw["focused_element_bid"],
                id=bid,
            )
        )
    return tuple(found)


def _value(node: Mapping[str, Any], key: str) -> str:
    return str(node.get(key, {}).get("value", ""))
