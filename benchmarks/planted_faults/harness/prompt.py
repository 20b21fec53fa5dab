"""Writes the request to the model."""

from memory import Memory

from page import GRID, Page

SYSTEM = f"""\
You use a web application for the user. Say briefly what you will do, and end with one command:
{{"action": "click", "x": X, "y": Y}} with a position on a grid of {GRID} by {GRID}
{{"action": "type", "control": NUMBER, "text": TEXT}}
{{"action": "select", "control": NUMBER, "text": OPTION}}
{{"action": "upload", "control": NUMBER, "text": FILE}}
{{"action": "wait"}}
{{"action": "answer", "text": TEXT}}
{{"action": "done"}}
{{"action": "infeasible"}}"""


def build_messages(instruction: str, memory: Memory, page: Page) -> list[dict[str, str]]:
    task = " ".join(instruction.split())
    request = f"Task: {task}\n\nEarlier steps:\n{memory.text(page)}\n\nThe page:\n{page.text()}"
    return [{"role": "system", "content": SYSTEM}, {"role": "user", "content": request}]
