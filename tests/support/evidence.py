"""Small runs written to disk, as roles see them."""

import json

from gaft import analyse, analyse_task, read_run
from harvest.roles.view import SearchView, TaskCard, TaskEvidence
from support.world import png

INSTRUCTION = "Turn the lamp on and press Go."
LAMP = ('click the "lamp" switch', "pyautogui.click(40, 10)")
GO = ('click the "Go" button', "pyautogui.click(40, 30)")


def run_facts(folder, steps, score, feasible=True):
    """Each step is a move, such as LAMP, and the shade of the screen after it."""
    folder.mkdir(parents=True)
    (folder / "step_0.png").write_bytes(png([0, 0]))
    rows = []
    for number, ((text, action), shade) in enumerate(steps, start=1):
        (folder / f"step_{number}.png").write_bytes(png([shade, 0]))
        row = {
            "step_num": number,
            "action": action,
            "response": text,
            "screenshot_file": f"step_{number}.png",
        }
        rows.append(row | {"done": (text, action) == GO})
    (folder / "traj.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "instruction.txt").write_text(INSTRUCTION)
    (folder / "result.txt").write_text(str(score))
    return analyse(read_run(folder, max_steps=4, feasible=feasible))


def evidence(folder, runs, task="lamp-1", feasible=True):
    """`runs` maps a rollout's id to its steps and score."""
    facts = [run_facts(folder / name / "lamp" / task, *run, feasible) for name, run in runs.items()]
    return TaskEvidence(TaskCard(task, "lamp", INSTRUCTION, feasible), tuple(runs), analyse_task(facts))


def view_of(*tasks, harness="h1"):
    return SearchView(harness, "A card.", tasks, 0.5, 0.5)
