"""A team's own runner for the panel, as the command executor would call it.

Usage: runner.py arena|osworld. It writes WindowsAgentArena's or OSWorld's layout, swallows no error, and
notes each finished episode in `played`. The lines of `runner-trouble` change what it does.
"""

import json
import os
import sys
import time
from pathlib import Path

from harvest.records import StepResult, Task
from harvest.rollout.harness import observation_message
from support.world import Panel

MOMENT = "20260101@120000"


def troubles():
    return Path("runner-trouble").read_text().splitlines() if Path("runner-trouble").exists() else []


def log(folder, **row):
    with (folder / "traj.jsonl").open("a") as file:
        file.write(json.dumps(row) + "\n")


def saved(folder, key, step, content, suffix):
    name = f"{key}-step_{step}_{MOMENT}.{suffix}"
    (folder / name).write_bytes(content)
    return name


def arena_keys(folder, step, seen):
    return {
        "action_timestamp": MOMENT,
        "screenshot": saved(folder, "screenshot", step, seen.screenshot, "png"),
        "accessibility_tree": saved(folder, "accessibility_tree", step, b"No data available", "txt"),
        "instruction": seen.instruction,
    }


def play(agent, panel, task: Task, folder, arena):
    agent.reset()
    seen = panel.reset(task)
    if arena:
        log(folder, step_num=0, action=None, **arena_keys(folder, "reset", seen))
    for turn in range(int(os.environ["HARVEST_MAX_STEPS"])):
        obs = observation_message(StepResult(seen))["obs"] | {"screenshot": seen.screenshot}
        response, (action,) = agent.predict(seen.instruction, obs)
        result = panel.step(action)
        seen = result.observation
        if arena:
            plan = saved(folder, "plan_result", turn, response.encode(), "txt")
            keys = arena_keys(folder, turn, seen) | {"plan_result": plan}
        else:
            (frame := folder / f"step_{turn + 1}_{MOMENT}.png").write_bytes(seen.screenshot)
            keys = {"action_timestamp": MOMENT, "response": response, "screenshot_file": frame.name}
        log(folder, step_num=turn + 1, action=action, reward=0, done=result.done, info={}, **keys)
        if result.done:
            break
    return panel.evaluate()


def main(arena):
    sys.path.insert(0, os.environ["HARVEST_HARNESS"])
    from agent import Agent

    root = Path(os.environ["HARVEST_RESULTS"], "pyautogui", "screenshot", "some/model", "0" * arena)
    keys = json.loads(Path(os.environ["HARVEST_KEYS"]).read_text())
    agent, panel = Agent(), Panel({"trouble": "trouble"})
    for domain, task_ids in json.loads(Path(os.environ["HARVEST_TASKS"]).read_text()).items():
        for task_id in task_ids:
            if f"hang {task_id}" in troubles():
                Path("hanging").write_text(str(os.getpid()))
                time.sleep(600)
            os.environ["OPENAI_API_KEY"] = keys[task_id]
            (folder := root / domain / task_id).mkdir(parents=True)
            try:
                score = play(agent, panel, panel.load_task(domain, task_id), folder, arena)
            except Exception as error:
                log(folder, Error=f"Exception in {domain}/{task_id}", Exception=str(error), Traceback="")
                continue
            (folder / "result.txt").write_text(f"{score}\n")
            with Path("played").open("a") as file:
                file.write(f"{task_id}\n")


if __name__ == "__main__":
    main(sys.argv[1] == "arena")
