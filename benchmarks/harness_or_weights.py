"""The two-by-two table of a finished demo: seed and selected harness, on frozen and trained weights.

    python benchmarks/harness_or_weights.py DEMO --seed N [--on sealed families]

It trains DEMO/trained with `train`'s defaults. On the sealed tasks it plays only the two trained arms, and
stops if the demo's own test cannot be reused. The held-out families are those of sealed_gain.py, and need all
four arms. A stopped benchmark resumes.
"""

import argparse
import json
from pathlib import Path

from harvest.campaign.compare import CompareOptions, compare
from harvest.campaign.compare.two_by_two import two_by_two
from harvest.campaign.frozen_config import read_config_with_gate
from harvest.campaign.session import open_session
from harvest.campaign.train import TrainOptions, train
from harvest.examples import families, sample_tasks
from harvest.formatting import points
from harvest.progress import Progress
from ledger.records import Rollout


def require_stored_test(session):
    epoch, history = session.runner.epoch, session.history()
    if history.result is None or history.incumbent == session.campaign.seed:
        raise SystemExit("Give a demo that has promoted a patch and has run its sealed test.")
    if not session.ledger.count(Rollout, setting=epoch.setting, epoch=epoch.number, split="test"):
        raise SystemExit("The demo's test is of another epoch, so its runs would be paid for again.")


def print_row(seed, tasks, grid):
    arms = (*grid.frozen, *grid.trained)
    scores = ["{:.1%} ({:.0f} to {:.0f})".format(arm.score, *(100 * x for x in arm.interval)) for arm in arms]
    gains = [f"{points(d.difference)} ({' to '.join(map(points, d.interval))})" for d in grid.by_weights]
    print("| " + " | ".join([str(seed), tasks, *scores, *gains]) + " |")
    for arm in arms:
        cost = f"{arm.steps:.1f} steps and {arm.tokens:,.0f} tokens a run; {arm.rollouts - arm.reused} played"
        print(f"    {arm.backbone}, {arm.harness}: {cost}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("demo", type=Path)
    parser.add_argument(
        "--seed", type=int, required=True, help="The demo's, which draws the families' tasks."
    )
    parser.add_argument("--on", nargs="+", choices=["sealed", "families"], default=["sealed", "families"])
    parser.add_argument("--families", type=int, help="Only the first so many, for a quick check.")
    parser.add_argument("--repeats", type=int, help="Default: the demo's.")
    options = parser.parse_args()
    folder = options.demo
    card = train(folder, folder / "trained", TrainOptions(), Progress())
    print(
        f"Trained in {card.seconds:.0f} s on {card.data_text}; loss {card.loss_before} to {card.loss_after}"
    )
    suite = folder / "held-out-families.json"
    suite.write_text(
        json.dumps(sample_tasks(families("held_out")[: options.families], 2, options.seed).to_json())
    )
    arms = "Seed, frozen | Selected, frozen | Seed, trained | Selected, trained"
    print(f"| Seed | Tasks | {arms} | Weights add to seed | To selected |\n" + "|---" * 8 + "|")
    with open_session(folder, Progress(), config=read_config_with_gate(folder)) as session:
        require_stored_test(session)
        for tasks in options.on:
            wanted = CompareOptions(
                backbones=[session.config.backbone.model, "local:trained"],
                repeats=options.repeats,
                suite=suite if tasks == "families" else None,
            )
            print_row(options.seed, tasks, two_by_two(session, compare(session, wanted)))


if __name__ == "__main__":
    main()
