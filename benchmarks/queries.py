"""What the `regressions` view calls beyond noise, and what the `steps` view costs.

    PYTHONPATH=tests python benchmarks/queries.py noise [--trials N]
    python benchmarks/queries.py steps CAMPAIGN

`noise` simulates 40 search tasks, of which a third are flaky. `steps` stores a campaign's steps in an empty
ledger, and leaves the campaign as it is.
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

from harvest.campaign.stored_steps import store_missing_steps
from ledger.reader import SNAPSHOT, open_snapshot
from ledger.records import Rollout
from ledger.writer import Ledger

TASKS = 40


def noise(trials: int) -> None:
    from support.regressions import count_alarms, gated_trial, independent_arms

    def count(kind: str, repeats: int, harm: bool) -> tuple[str, ...]:
        number = trials // 4 if harm else trials
        with tempfile.TemporaryDirectory() as folder, Ledger(Path(folder)) as ledger:
            if kind == "independent":
                ledger.add(*independent_arms(number, TASKS, repeats, harm))
            else:
                for n in range(1, number + 1, 20):
                    batch = range(n, min(n + 20, number + 1))
                    ledger.add(*itertools.chain(*(gated_trial(k, TASKS, repeats, 0.95, harm) for k in batch)))
            return tuple(f"{found}/{number}" for found in count_alarms(ledger))

    print("runs, repeats: some task falls by noise; false alarms; a broken task is found")
    for kind, repeats in itertools.product(("default gate", "independent"), (3, 5)):
        falls, alarms, _ = count(kind, repeats, harm=False)
        print(f"{kind}, {repeats}: {falls}; {alarms}; {count(kind, repeats, harm=True)[2]}", flush=True)


def steps(campaign: Path) -> None:
    with open_snapshot(campaign / "state") as reader:
        rollouts = reader.read(Rollout)
    with tempfile.TemporaryDirectory() as folder, Ledger(Path(folder)) as ledger:
        ledger.add(*rollouts)
        began = time.process_time()
        store_missing_steps(ledger, campaign / "state")
        seconds = time.process_time() - began
        ledger.publish()
        ((runs, count, texts, size),) = ledger.query(
            "SELECT count(*), sum(len(steps)), (SELECT count(*) FROM records.step_texts), "
            "sum(strlen(to_json(r))) + (SELECT sum(strlen(to_json(t))) FROM records.step_texts t) "
            "FROM records.run_steps r"
        ).rows
        file = (Path(folder) / SNAPSHOT).stat().st_size
    print(f"{runs:,} search runs of {len(rollouts):,}, with {count:,} steps and {texts:,} different texts.")
    print(
        f"Each run: {1000 * seconds / runs:.1f} ms of CPU, and {size / runs:,.0f} bytes before compression."
    )
    print(f"The ledger with these rollouts and steps: {file / 1e6:.1f} MB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["noise", "steps"])
    parser.add_argument("campaign", type=Path, nargs="?")
    parser.add_argument("--trials", type=int, default=200)
    given = parser.parse_args()
    noise(given.trials) if given.what == "noise" else steps(given.campaign)
