# Written against the first release, 0.1.0. Never update it to newer names: mend Harvest instead.
"""An environment: a lift with an alarm that is out of order, and a button that goes up."""

import struct
import zlib
from pathlib import Path

import gaft
from harvest.errors import InputError
from harvest.records import Element, Observation, ScriptResult, StepResult, Task, digest

BUTTONS = (
    Element(role="button", name="Alarm bell", x=0, y=0, width=60, height=30, interactive=True, showing=True),
    Element("button", "Up", 0, 30, 60, 30, True, True, value="", checked=False, focused=False),
)


def png(shade):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header, rows = struct.pack(">IIBBBBB", 60, 60, 8, 0, 0, 0, 0), (b"\0" + bytes([shade]) * 60) * 60
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"])
    )


class Lift:
    PATH_OPTIONS = ("building",)

    def __init__(self, options):
        self.building = Path(options["building"])

    def fingerprint(self):
        return "lift 1"

    def load_task(self, domain, task_id):
        if domain != "lift":
            raise InputError(f"There is no {domain} here.")
        return Task(id=task_id, domain=domain, content=digest(task_id), feasible=True, spec={"floor": 1})

    def reset(self, task):
        self.goal, self.floor = task.spec["floor"], 0
        return self.observe()

    def step(self, action):
        point = gaft.parse_actions(action)[0].point
        if point is None or point.y < 30:
            return StepResult(self.observe(), refusal="Out of order.")
        self.floor += 1
        return StepResult(observation=self.observe(), done=True)

    def run_script(self, language, script):
        return ScriptResult(returncode=0, output=f"{language} {script} {self.floor}", error="")

    def evaluate(self):
        return float(self.floor == self.goal)

    def close(self):
        pass

    def observe(self):
        instruction, screenshot = f"Go up in {self.building.read_text()}.", png(40 + 150 * self.floor)
        return Observation(
            instruction=instruction, screenshot=screenshot, elements=BUTTONS, accessibility_tree=None
        )
