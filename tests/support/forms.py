"""Runs on a small form, with elements and frames, in any action language."""

from dataclasses import replace

import cv2
import numpy as np

from gaft import Element, Exchange, Run, RunStatus, Step, analyse, analyse_task, parse_actions
from gaft.actions import complete_target
from harvest.roles.view import TaskCard, TaskEvidence

INSTRUCTION = 'Set the title to "Blank screen", tick Urgent, and save.'
TITLE = Element("textbox", "Title", 20, 20, 100, 20, True, True, id="1")
URGENT = Element("checkbox", "Urgent", 20, 60, 20, 20, True, True, id="2")
SAVE = Element("button", "Save", 20, 100, 60, 20, True, True, id="3")
DELETE = Element("button", "Delete", 100, 100, 60, 20, True, True, id="4")
FORM = (TITLE, URGENT, SAVE, DELETE)
TICKED = (TITLE, replace(URGENT, checked=True), SAVE, DELETE)
FILL, TICK, SEND = "fill('1', 'Blank screen')", "click('2')", "click('3')"


def step(source, text="", reply=None, **fields):
    """`reply` is what the model answered. Other keywords are fields of `Step`."""
    exchanges = (Exchange("/v1/chat/completions", "{}", text=reply),) if reply else ()
    return {"source": source, "text": text, "exchanges": exchanges} | fields


def frame(folder, letter):
    """Each letter is a screen. A small one is of a smaller screen, and "a" is "A" at that size."""
    path = folder / f"{ord(letter)}.png"
    if not path.exists():
        picture = np.full((300, 400, 3) if letter.isupper() else (150, 200, 3), 255, np.uint8)
        cv2.putText(picture, letter, (22, 78), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0))
        cv2.imwrite(str(path), picture)
    return path


def form_run(folder, *steps, screens=None, score=0, elements=FORM, instruction=INSTRUCTION, max_steps=10):
    """Analyse a run whose steps are sources or `step`s. By default every one but DONE changes the screen."""
    given = [step(each) if isinstance(each, str) else each for each in steps]
    if screens is None:
        screens = "A"
        for each in given:
            screens += chr(ord(screens[-1]) + (each["source"] != "DONE" and "error" not in each))
    built = []
    for number, fields in enumerate(given, start=1):
        shown = fields.get("elements", elements)
        usual = {"number": number, "turn": number, "done": False, "error": None, "elements": shown}
        actions = tuple(complete_target(action, shown) for action in parse_actions(fields["source"]))
        before, after = (frame(folder, letter) for letter in screens[number - 1 : number + 1])
        built.append(Step(**usual | fields, actions=actions, before=before, after=after))
    return analyse(
        Run(folder, "form", "web", instruction, RunStatus.scored, score, tuple(built), max_steps, True, None)
    )


def task_of(**runs):
    return TaskEvidence(
        TaskCard("form", "web", INSTRUCTION, True), tuple(runs), analyse_task([*runs.values()])
    )
