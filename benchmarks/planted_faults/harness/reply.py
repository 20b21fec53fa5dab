"""Reads the command in a reply of the model."""

import contextlib
import json
import re
from typing import Any

OBJECT = re.compile(r"\{[^{}]*\}")
FINISHED = re.compile(r"\b(done|finished|complete)\b", re.IGNORECASE)


def read_command(reply: str) -> dict[str, Any]:
    commands = []
    for text in OBJECT.findall(reply):
        with contextlib.suppress(ValueError):
            if "action" in (command := json.loads(text)):
                commands.append(command)
    if not commands and FINISHED.search(reply):
        return {"action": "done"}
    return commands[-1] if commands else {"action": "wait"}
