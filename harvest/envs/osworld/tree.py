"""Turns OSWorld's accessibility XML into elements."""

import re
from xml.etree import ElementTree

from harvest.envs.desktop.guest.roles import CHOSEN, LONGEST_NAME, ROLES, USABLE
from harvest.records import Element

_PAIR = re.compile(r"\((-?\d{1,10}), *(-?\d{1,10})\)")


def parse_elements(tree: str | None) -> tuple[Element, ...]:
    """Return the tree's elements. The XML has no stacking order, so a covered control counts as showing."""
    try:
        root = ElementTree.fromstring(tree or "")
    except (ElementTree.ParseError, ValueError):
        return ()
    return tuple(element for node in root.iter() if (element := _to_element(node)))


def _to_element(node: ElementTree.Element) -> Element | None:
    attrs = {key.rpartition("}")[2]: value for key, value in node.attrib.items()}
    states = {key for key, value in attrs.items() if value == "true"}
    role = ROLES.get(node.tag.replace("-", " "))
    corner, size = (_PAIR.fullmatch(attrs.get(key, "")) for key in ("screencoord", "size"))
    if not (role and corner and size and "showing" in states) or min(map(int, size.groups())) < 2:
        return None
    name, text = (
        " ".join(words.split())[:LONGEST_NAME] for words in (attrs.get("name", ""), node.text or "")
    )
    if role == "textbox" and "editable" not in states:
        role, name = "text", name or text
    return Element(
        role,
        name,
        x=int(corner[1]),
        y=int(corner[2]),
        width=int(size[1]),
        height=int(size[2]),
        interactive=role != "text" and not states.isdisjoint(USABLE),
        showing=True,
        value=text if text != name else "",
        checked=not states.isdisjoint(CHOSEN),
        focused="focused" in states,
    )
