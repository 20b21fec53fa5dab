"""A corridor of doors, as a long task with stages, and an agent that guesses."""

import os
import re
from pathlib import Path

from harvest.records import Element, Observation, StepResult, Task
from support.campaigns import make_campaign
from support.world import ROW, WIDTH, png

RIGHT, WRONG = "pyautogui.click(40, 10)", "pyautogui.click(40, 30)"
GUESSER = f"""
    import random

    class Agent:
        def reset(self):
            pass

        def predict(self, instruction, obs):
            told = 'click the button "Right"' in instruction
            right = told or random.random() < CHANCES[int(obs["elements"][2]["name"])]
            return "I take a door.", [{RIGHT!r} if right else {WRONG!r}]
"""


class Corridor:
    """Each room has a door that leads on, and one that ends the run. Each room but the last is a stage.

    While the file that the option `trouble` names exists, the rooms look different.
    """

    def __init__(self, options):
        self.rooms, self.trouble = options["rooms"], Path(options.get("trouble", os.devnull))

    def fingerprint(self):
        return "1"

    def load_task(self, domain, task_id):
        return Task(task_id, domain, task_id, stages=self.rooms - 1)

    def reset(self, task):
        self.task, self.room, self.lost = task, 0, False
        return self._observe()

    def step(self, action):
        click = re.fullmatch(r"pyautogui\.click\(\d+, (\d+)\)", action)
        self.lost = not click or int(click[1]) >= ROW
        self.room += not self.lost
        return StepResult(self._observe(), done=self.lost or self.room == self.rooms)

    def stage_holds(self, number):
        return self.room >= number

    def evaluate(self):
        return float(self.room == self.rooms)

    def close(self):
        pass

    def _observe(self):
        names = ("Right", "Wrong", str(self.room))
        elements = tuple(
            Element("button", name, 0, n * ROW, WIDTH, ROW, True, True) for n, name in enumerate(names)
        )
        return Observation(
            f"Get out of {self.task.id}.",
            png([25 * self.room, 255 * self.lost, 255 * self.trouble.is_file()]),
            elements,
        )


def corridor_campaign(folder, chances, **settings):
    """`chances` are those of the agent taking the right door, for each room."""
    environment = {
        "kind": "support.corridor.Corridor",
        "max_steps": len(chances),
        "options.rooms": len(chances),
    }
    settings["rollouts"] = {"pause_when_broken": False} | settings.get("rollouts", {})
    return make_campaign(folder, f"{GUESSER}\n    CHANCES = {chances}\n", environment=environment, **settings)
