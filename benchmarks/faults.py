"""Kills real campaigns with SIGKILL at seeded random moments of every stage, and checks each resume.

PYTHONPATH=tests python benchmarks/faults.py [--kills 50] [--seed 0]. It fails at the first broken promise.
"""

import argparse
import math
import random
import sys
import tempfile

from support.kills import Kill, kill_and_resume
from support.victim import STAGES


def schedules(kills: int, rng: random.Random) -> list[list[str]]:
    """A campaign is killed at most once in a stage. The last leaves out some stages, at random."""
    counts = [min(len(STAGES), kills - n * len(STAGES)) for n in range(math.ceil(kills / len(STAGES)))]
    return [sorted(rng.sample(list(STAGES), count), key=list(STAGES).index) for count in counts]


def row(name: str, kills: list[Kill]) -> str:
    figures = (
        len(kills),
        sum(not kill.within for kill in kills),
        sum(kill.aim.workers_too for kill in kills),
        sum(kill.episodes_in_flight for kill in kills),
        sum(kill.role_calls_in_flight for kill in kills),
    )
    return f"| {name} | {' | '.join(map(str, figures))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, kills = random.Random(options.seed), []
    campaigns = schedules(options.kills, rng)
    with tempfile.TemporaryDirectory() as root:
        for kill in kill_and_resume(root, campaigns, rng):
            kills.append(kill)
            print(f"{len(kills)}: {kill}", file=sys.stderr)
    print("| Stage | Kills | At its end | With the workers | Episodes in flight | Role calls in flight |")
    print("|---" * 6 + "|")
    for stage in STAGES:
        print(row(stage, [kill for kill in kills if kill.aim.stage == stage]))
    print(row("All", kills))
    print(f"\nAll {len(campaigns)} campaigns ended with the records of an undisturbed one.")


if __name__ == "__main__":
    main()
