"""Compares milestones with fresh attempts on long tasks, at an equal number of steps.

    python benchmarks/milestones FOLDER

The tasks are on the web example's issue tracker, in Chromium, with its backbone. Each gets one ordinary run.
If that fails, each method goes on until it solves the task or has used the steps. A run that ends beyond
them solves nothing. FOLDER keeps the runs, so the same command resumes.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from harvest.campaign.branches import play_series
from harvest.campaign.milestones import reach_stages
from harvest.campaign.session import open_session
from harvest.config import read_config
from harvest.envs import open_environment
from harvest.progress import Progress
from harvest.rollout.runner import RolloutRequest
from harvest.stats import sign_test_p
from ledger.branches import MilestoneSearch

HERE = Path(__file__).parent
STEPS = 12
"""In a run: eleven actions, and DONE."""
TEMPERATURE = 2.0
"""At 1 the agent seldom errs, and milestones have nothing to do. At 2 about one run in ten should pass."""


def prepare(folder):
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "harvest", "init", folder, "--example", "web"], check=True)
        shutil.copytree(HERE / "tasks", folder / "tasks" / "long")
        shutil.copy(HERE / "agent.py", folder / "harness")
    config = read_config(folder)
    changes = {
        "backbone": {"temperature": TEMPERATURE},
        "harness": {"tests": ()},
        "environment": {"max_steps": STEPS},
        "rollouts": {"workers": 2, "pause_when_broken": False},
    }
    return config.model_copy(update={k: getattr(config, k).model_copy(update=v) for k, v in changes.items()})


def fresh_steps(runner, harness, tasks, attempts):
    """Return the steps that fresh attempts took to solve each task that they solved."""
    used, solved, repeat = dict.fromkeys(tasks, 0), {}, 0
    while left := [name for name in tasks if name not in solved and used[name] <= (attempts - 1) * STEPS]:
        repeat += 1
        runs = runner.run([RolloutRequest(harness, tasks[name], "search", repeat) for name in left], "fresh")
        for name, run in zip(left, runs, strict=True):
            used[name] += run.steps if run else STEPS
            solved |= {name: used[name]} if run and run.score == 1 else {}
    return solved


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--attempts", type=int, default=6)
    parser.add_argument("--tasks", type=int, default=12)
    options = parser.parse_args()
    config = prepare(options.folder)
    environment = open_environment(config.environment)
    names = sorted((name for domain, name in environment.tasks if domain == "long"), key=lambda n: n[::-1])
    tasks = {name: environment.load_task("long", name) for name in names[: options.tasks]}
    with open_session(options.folder, Progress(sys.stderr), config=config) as session:
        runner, harness, ledger = session.runner, session.campaign.seed, session.ledger
        first = runner.run([RolloutRequest(harness, task, "search", 0) for task in tasks.values()], "first")
        failed = {run.task_id: run for run in first if run and run.score < 1}
        done = {each.task_id for each in ledger.read(MilestoneSearch, round=options.attempts)}
        series = [
            reach_stages(runner, tasks[name], [run], options.attempts, round=options.attempts)
            for name, run in failed.items()
            if name not in done
        ]
        play_series(runner, series, "milestones")
        found = ledger.read(MilestoneSearch, round=options.attempts, task_id=list(failed))
        fresh = fresh_steps(runner, harness, {name: tasks[name] for name in failed}, options.attempts)
    solved = [each for each in found if each.solved_by]
    print(f"{len(failed)} of {len(tasks)} tasks failed their first run. Solved within so many further steps:")
    print("steps  fresh attempts  milestones  p (sign test)  milestones, restored steps not counted")
    for steps in range(2 * STEPS, options.attempts * STEPS + 1, 2 * STEPS):
        anew = {name for name, used in fresh.items() if used <= steps}
        staged = {each.task_id for each in solved if each.new_steps + each.restored_steps <= steps}
        p = sign_test_p(len(staged - anew), len(anew - staged))
        print(
            f"{steps:5}{len(anew):16}{len(staged):12}{p:15.2f}{sum(e.new_steps <= steps for e in solved):40}"
        )


if __name__ == "__main__":
    main()
