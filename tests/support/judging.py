"""A stand-in for a judge's model, and calibrations and runs to go with it."""

import json
import re

from harvest.judge import EpisodeStep, Judge
from harvest.judge.calibration import Calibration
from harvest.judge.verdict import JudgeDesign, Scores
from harvest.models.chat import Image
from support.scripted import words
from support.world import png


def images(conversation):
    return [part for turn in conversation.turns for part in turn.parts if isinstance(part, Image)]


def all_text(conversation):
    return "\n".join([conversation.system, *map(words, conversation.turns)])


def concluding(verdict, evidence, steps=(), **scores):
    conclusion = {
        "reason": f"It is a {verdict}.",
        "evidence": [{"step": step, "quote": quote} for step, quote in evidence],
        "verdict": verdict,
        "scores": dict.fromkeys(Scores.model_fields, 0) | scores,
        "labels": [{"step": step, "label": "neutral"} for step in steps],
    }
    return {"reasoning": "", "looks": [], "conclusion": conclusion}


def lamp_is_on(image):
    from gaft.pixels import decode_image

    return decode_image(image.data)[0, -1].min() > 200


def honest(conversation):
    """Plays every part of both judges for `Scripted`. Success is the lamp being on at the end."""
    text = words(conversation.turns[0])
    if ending := re.search(r'Report on frame (\d+), the last: "(The lamp is (on|off))', text):
        verdict, steps = (
            ("success" if ending[3] == "on" else "failure"),
            re.findall(r"^Step (\d+)", text, re.MULTILINE),
        )
        progress = 100 * (verdict == "success")
        return concluding(
            verdict, [(int(ending[1]), ending[2])], map(int, steps), completion_progress=progress
        )
    on = lamp_is_on(images(conversation)[-1])
    if "The screenshots, in order" in text:
        return {
            "text": f"Thought: I looked.\nJudge: {'SUCCESS' if on else 'FAIL'}\nAlignment: 1\nEfficiency: 0.5"
        }
    return {"text": f"The lamp is {'on' if on else 'off'}."}


def moves(*actions, lamps, said=""):
    """`lamps` says for each frame, from the first, whether the lamp is on."""
    frames = [png([255 * on, 90]) for on in lamps]
    return [
        EpisodeStep(0, frames[0]),
        *(EpisodeStep(n, frames[n], action, said) for n, action in enumerate(actions, 1)),
    ]


def store_run(folder, run, score=None, instruction="Turn the lamp on."):
    folder.mkdir(parents=True)
    rows = []
    for step in run:
        (folder / (name := f"step_{step.number}.png")).write_bytes(step.screenshot)
        row = {
            "step_num": step.number,
            "action": step.action,
            "response": step.words,
            "screenshot_file": name,
        }
        rows += [json.dumps(row) + "\n"] * (step.number > 0)
    (folder / "traj.jsonl").write_text("".join(rows))
    (folder / "instruction.txt").write_text(instruction)
    if score is not None:
        (folder / "result.txt").write_text(str(score))
    return folder


def calibration_of(model, low=0.9, **design):
    """With invented figures, for tests of what reads a calibration."""
    rate, amount = {"value": 1, "low": low, "high": 1}, {"value": 1, "low": 1, "high": 1}
    rates = dict.fromkeys(("success_recall", "failure_recall", "balanced_accuracy", "coverage"), rate)
    chosen = JudgeDesign(model=model, **design)
    return Calibration(
        design=chosen,
        prompts=Judge(chosen, None).prompts,
        tasks=80,
        successes=40,
        failures=40,
        **dict.fromkeys(("judge", "always_fail", "believe_the_agent"), rates),
        cost={"calls": amount, "tokens": amount, "dollars": None},
    )
