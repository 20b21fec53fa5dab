"""The demo's sealed-test gain, its gain on the held-out families, and a control with no diagnosis.

    python benchmarks/sealed_gain.py --out DIR [--seeds N ...]

DIR/SEED is the demo under the paper's gate. The control is a second campaign on the same split, with the same
gates and limits, whose Engineer draws remedies at random. A stopped benchmark resumes.
"""

import argparse
import random
import shutil
from dataclasses import astuple, replace
from pathlib import Path

from harvest.campaign.frozen_config import read_config_with_gate
from harvest.campaign.sealed import measure_gain, run_sealed_test
from harvest.campaign.search import search
from harvest.campaign.session import open_session
from harvest.campaign.tasks import load_tasks
from harvest.examples import FAMILIES, ensure_example, families, sample_tasks
from harvest.progress import Progress
from harvest.roles.engineer import BuiltinEngineer, candidate_remedies, propose_remedy
from ledger.reader import open_snapshot
from ledger.records import CampaignRecord


class RandomEngineer(BuiltinEngineer):
    """Ignores findings and modes. Knowing no tasks to name, it predicts a change on all of them."""

    def plan(self, brief, folder):
        # It must not learn from the first campaign, which shares its ledger.
        brief = replace(brief, attempts=tuple(a for a in brief.attempts if a.plan.campaign > 1))
        tasks = [task.card.id for task in brief.view.tasks]
        remedies = candidate_remedies(brief, folder)
        tried = {attempt.plan.remedy for attempt in brief.attempts}
        if not remedies:
            return None
        lot = random.Random(f"{tasks[0]}:{len(tried)}")
        remedy = lot.choice([remedy for remedy in remedies if remedy.name not in tried] or remedies)
        return propose_remedy(remedy, remedy.signals[0], [], tasks, brief)


def row(seed, what, before, after, gain, low, high, history):
    attempts = f"{len(history.promotions)} of {len(history.attempts)}"
    interval = f"{100 * low:+.1f} to {100 * high:+.1f}"
    print(
        f"| {seed} | {what} | {before:.1%} | {after:.1%} | {100 * gain:+.1f} | {interval} | {attempts} |",
        flush=True,
    )


def diagnosed(folder, seed):
    ensure_example(folder, seed)
    with open_session(folder, Progress(), config=read_config_with_gate(folder, "paper")) as session:
        history, result = search(session, session.open_roles()), run_sealed_test(session)
        row(seed, "sealed test", result.seed, result.selected, result.gain, result.low, result.high, history)
        held_out = load_tasks(session.config, sample_tasks(families("held_out"), 2, seed))
        harnesses = (session.campaign.seed, history.stop.selected)
        gain = measure_gain(
            *(session.runs(each, held_out, "test", "held out") for each in harnesses), held_out
        )
        row(seed, "held-out families", gain.seed, gain.selected, *astuple(gain.change), history)


def control(folder, seed):
    copy = folder.with_name(f"{seed}-control")
    if not copy.exists():
        shutil.copytree(folder, copy)  # so that the seed harness's rollouts are not paid for again
        settings = (copy / "harvest.toml").read_text()
        (copy / "harvest.toml").write_text(
            settings.replace('engineer = "builtin"', 'engineer = "__main__.RandomEngineer"')
        )
    with open_snapshot(copy / "state") as reader:
        new = reader.count(CampaignRecord) == 1
    with open_session(copy, Progress(), new=new, config=read_config_with_gate(copy, "paper")) as session:
        history, result = search(session, session.open_roles()), run_sealed_test(session)
        row(seed, "control", result.seed, result.selected, result.gain, result.low, result.high, history)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=FAMILIES["reserved_seeds"])
    arguments = parser.parse_args()
    print(
        "| Seed | Measured | Seed harness | Selected | Gain | 95% interval | Promoted |\n" + "|---" * 7 + "|"
    )
    for measure in (diagnosed, control):
        for seed in arguments.seeds:
            measure(arguments.out / str(seed), seed)


if __name__ == "__main__":
    main()
