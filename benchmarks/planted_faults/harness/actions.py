"""Turns the model's commands into actions of the browser."""

from typing import Any

from page import GRID, Page

WAIT = "noop(100)"


def to_action(command: dict[str, Any], page: Page) -> str:
    match command["action"]:
        case "click":
            return click(command, page)
        case "type" | "select" | "upload":
            return enter(command, page)
        case "answer":
            return f"send_msg_to_user({command.get('text', '')!r})"
        case "done":
            return "DONE"
        case "infeasible":
            return "FAIL"
    return WAIT


def click(command: dict[str, Any], page: Page) -> str:
    width, height = page.size
    x, y = command.get("x", 0) * width / GRID, command.get("y", 0) * height / GRID
    return f"mouse_click({round(x)}, {round(y)})"


def enter(command: dict[str, Any], page: Page) -> str:
    if (control := page.control(int(command.get("control", 0)))) is None:
        return WAIT
    target, text = control.element_id, command.get("text", "")
    if command["action"] == "select":
        return f"select_option({target!r}, {text!r})"
    if command["action"] == "upload":
        return f"upload_file({target!r}, {text!r})"
    return f"fill({target!r}, {text!r})"
