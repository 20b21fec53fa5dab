"""How often a patch that does nothing passes `harvest try`, under the noise of real browser runs.

    python benchmarks/real_noise.py [--trials N] [--seed N]
    python benchmarks/real_noise.py --record CAMPAIGN [--runs N]

Both harnesses draw their scores, with replacement, from one recorded pool of independent runs of one
harness. `--record` makes that pool from a campaign's seed harness, reusing the runs that it holds.
"""

import argparse
import json
import random
from pathlib import Path

from harvest.config import SearchSettings
from harvest.gates.policy import run_gate
from ledger.records import CheckResult

POOL = Path(__file__).with_name("browser_pool.json")


class NoOp:
    repeats, predicted, infeasible = 3, (), ()

    def __init__(self, pool, name):
        self.search, self.validation = list(pool["search"]), list(pool["validation"])
        self.pool, self.name = pool["search"] | pool["validation"], name
        self.rng, self.spent = random.Random(f"runs {name}"), 0

    def past_scores(self, task):
        """No campaign has run, so that the gate knows as little as it ever does."""
        return []

    def scores(self, requests):
        self.spent += len(requests)
        return [self.rng.choice(self.pool[request.task]) for request in requests]

    def check_behaviour(self):
        return CheckResult(gate="behaviour", passed=True, reason="")


def record(folder, runs):
    from harvest.campaign.frozen_config import read_config_with_gate
    from harvest.campaign.session import open_session
    from harvest.progress import Progress
    from harvest.rollout.runner import RolloutRequest

    with open_session(folder, Progress(), config=read_config_with_gate(folder)) as session:
        splits = {"search": session.tasks.search, "validation": session.tasks.validation}
        pool = {split: {task.id: [] for task in tasks} for split, tasks in splits.items()}
        for repeat in range(runs):
            requests = [
                RolloutRequest(session.campaign.seed, t, s, repeat) for s in splits for t in splits[s]
            ]
            for rollout in filter(None, session.runner.run(requests, f"pass {repeat + 1}")):
                pool[rollout.split][rollout.task_id].append(rollout.score)
            POOL.write_text(json.dumps({"format": 1, **pool}, separators=(",", ":")) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("--record", type=Path)
    parser.add_argument("--runs", type=int, default=10)
    arguments = parser.parse_args()
    if arguments.record:
        record(arguments.record, arguments.runs)
        return
    pool = json.loads(POOL.read_text())
    runs = [*pool["search"].values(), *pool["validation"].values()]
    mixed = sum(len(set(scores)) > 1 for scores in runs)
    print(f"{sum(map(len, runs))} runs of {len(runs)} tasks, of which {mixed} both pass and fail.\n")
    print("| Gate | No-ops | Passed | Rollouts of both harnesses |\n|---|---|---|---|")
    for gate in ("paper", "staged"):
        trials = [NoOp(pool, f"{arguments.seed}:{number}") for number in range(arguments.trials)]
        passed = sum(run_gate(trial, SearchSettings(gate=gate)).promote for trial in trials)
        spent = sum(trial.spent for trial in trials) / len(trials)
        print(f"| {gate} | {len(trials)} | {passed / len(trials):.1%} | {spent:.0f} |")


if __name__ == "__main__":
    main()
