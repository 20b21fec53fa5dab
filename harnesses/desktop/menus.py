"""Reads the active window's menus without opening them. The observation lists only what is showing."""

import json
from typing import Any

SCRIPT = """
import gi, json
gi.require_version("Atspi", "2.0")
from gi.repository import Atspi

def children(node):
    return [node.get_child_at_index(index) for index in range(min(node.get_child_count(), 100))]

def menus(node, depth=0):
    if node.get_role_name() == "menu bar":
        return children(node)
    return [menu for child in children(node) for menu in menus(child, depth + 1)] if depth < 4 else []

windows = [window for application in children(Atspi.get_desktop(0)) for window in children(application)]
active = [window for window in windows if window.get_state_set().contains(Atspi.StateType.ACTIVE)]
found = [(menu, item) for window in active for menu in menus(window) for item in children(menu)]
print(json.dumps([[" ".join(each.get_name().split()) for each in pair] for pair in found]))
"""


def read_menus(env: Any) -> list[tuple[str, str]]:
    """Return each command with its menu, such as ("File", "Print..."). Submenus are not entered."""
    result = env.controller.run_python_script(SCRIPT)
    pairs = json.loads(result["output"]) if result["status"] == "success" else []
    return list(dict.fromkeys((menu, command) for menu, command in pairs if command))
