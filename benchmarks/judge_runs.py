"""Assembles runs with known outcomes for `harvest judge --calibrate`, at random and half of them failures.

    python benchmarks/judge_runs.py --out DIR [--seed N] [--each N] CAMPAIGN...

Browser runs are search rollouts of the campaigns: short ones, each of another task, and for each outcome
each of another family. Desktop runs are played now, each on another task: its reference solution or its near
miss, and then DONE. Verifiers give all the scores.
"""

import argparse
import contextlib
import random
import shutil
from pathlib import Path

from harvest.envs.desktop.environment import DesktopEnvironment
from harvest.envs.desktop.taskfile import SHIPPED, list_tasks, read_task
from harvest.records import StepResult
from harvest.rollout.recording import Recording
from harvest.rollout.store import RECEIPT, Receipt, Store
from ledger.records import Rollout, Usage

MAX_BROWSER_STEPS = 4


def copy_browser_runs(campaigns, out, each, rng):
    receipts = sorted(path for c in campaigns for path in c.glob(f"state/rollouts/search/*/*/*/*/{RECEIPT}"))
    rng.shuffle(receipts)
    families, tasks = {0.0: set(), 1.0: set()}, set()
    for path in receipts:
        run = Receipt.model_validate_json(path.read_bytes()).rollout
        taken = families[run.score]
        fits = run.status == "completed" and 0 < run.steps <= MAX_BROWSER_STEPS
        if fits and len(taken) < each and run.domain not in taken and run.task_id not in tasks:
            taken.add(run.domain)
            tasks.add(run.task_id)
            shutil.copytree(path.parent, out / "browser" / run.domain / run.task_id, dirs_exist_ok=True)
    print(f"Browser: {len(families[1])} successes and {len(families[0])} failures of {len(receipts)} runs")


class RecordedDesktop(DesktopEnvironment):
    def act(self, action):
        refusal = super().act(action)
        self.ended = action in ("DONE", "FAIL")
        result = StepResult(self.observe(), self.ended, refusal)
        self.recording.add(self.recording.steps + 1, "", action, result, [])
        return refusal


def play_desktop_runs(out, each, rng):
    files = {task: read_task(SHIPPED, *task) for task in list_tasks(SHIPPED)}
    by_gui = [task for task, f in files.items() if not any(m.bash for m in (*f.reference, *f.near_miss))]
    with contextlib.closing(RecordedDesktop({})) as desktop:
        for number, (domain, name) in enumerate(rng.sample(by_gui, 2 * each)):
            if (out / (path := f"desktop/{domain}/{name}")).exists():
                continue
            file = files[domain, name]
            desktop.recording = Recording(Store(out), desktop.reset(desktop.load_task(domain, name)))
            if stuck := desktop.run_steps(file.near_miss if number % 2 else file.reference):
                raise SystemExit(f"{name} stops at {stuck}")
            if not desktop.ended:
                desktop.act("DONE")
            key = dict.fromkeys(("harness", "backbone", "setting", "draw"), "scripted")
            key |= {"id": name, "task_id": name, "domain": domain, "split": "search"}
            key |= dict.fromkeys(("campaign", "epoch", "repeat", "seconds"), 0)
            score, steps = desktop.evaluate(), desktop.recording.steps
            outcome = {"status": "completed", "score": score, "steps": steps, "usage": Usage(), "error": None}
            desktop.recording.finish(Rollout(**key, **outcome, path=path))
            print(f"Desktop: {name}, {steps} steps, score {score:g}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("campaigns", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--each", type=int, default=10, help="Runs for each environment and outcome.")
    arguments = parser.parse_args()
    copy_browser_runs(arguments.campaigns, arguments.out, arguments.each, random.Random(arguments.seed))
    play_desktop_runs(arguments.out, arguments.each, random.Random(arguments.seed))


if __name__ == "__main__":
    main()
