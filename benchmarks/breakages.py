"""Breaks the set-up of simulated campaigns, and compares each with the same campaign unbroken.

    PYTHONPATH=tests TMPDIR=/dev/shm python benchmarks/breakages.py

The runner, the monitor, the ledger, the gates and the commands are real. tests/support/breakages.py
simulates the episodes and the roles. Each seed gives one healthy campaign and one broken one.
The broken one is measured twice: with a user who mends it only at a pause, and again after that user has
mended it in any case and given its period to `harvest set-aside`.
"""

import argparse
import json
import math
import random
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from harvest.config import SearchSettings
from support.breakages import CAUSES, Breakage, World, make_simulated_campaign, repair, run_campaign

STAGES = ("baseline", "trials", "test", "compare")
MAX_LENGTH, LASTING_SHARE = 100, 0.25
GUESSING = 0.25
COLUMNS = {
    "campaigns": "with a breakage",
    "spoiled": "it made a run fail that would have passed",
    "named": "a warning or a pause named its cause",
    "paused": "a command paused",
    "same figures": "each decision, estimate and interval is that of the unbroken campaign",
    "same verdicts": "the same patches are promoted, and the same gains established",
    "changed silently": "a verdict differs, and nothing named the cause",
    "false silently": "a decision became wrong or an interval misses the truth, and nothing named the cause",
    "set-aside took runs": "`set-aside`, given the breakage's period, found runs that still counted",
    "same after set-aside": "the figures are those of the unbroken campaign once the commands are repeated",
}


def play(world, gate):
    with tempfile.TemporaryDirectory() as folder:
        return run_campaign(make_simulated_campaign(Path(folder), world, gate=gate))


def play_and_repair(world, gate):
    """Return the outcome, the number of runs that `set-aside` then takes, and the outcome after that."""
    with tempfile.TemporaryDirectory() as name:
        outcome = run_campaign(folder := make_simulated_campaign(Path(name), world, gate=gate))
        taken = repair(folder)
        return outcome, taken, run_campaign(folder) if taken else outcome


def draw_breakage(seed, healthy):
    """Choose a kind, a stage, a moment in it, and a length: log-uniform, or until somebody mends it."""
    rng = random.Random(f"breakage {seed}")
    stage = rng.choice([stage for stage in STAGES if healthy.played[stage]])
    before = sum(healthy.played[earlier] for earlier in STAGES[: STAGES.index(stage)])
    onset = before + int(rng.random() * healthy.played[stage])
    length = math.inf if rng.random() < LASTING_SHARE else round(MAX_LENGTH ** rng.random())
    return stage, Breakage(rng.choice(list(CAUSES)), onset, length, f"d{rng.randrange(healthy.domains)}")


def measure(seed, gate):
    """Return the counts of one seed's healthy campaign and of its broken one, with the rows they go in."""
    healthy = play(world := World.random(seed, GUESSING), gate)
    controls = {"control runs": world.played["control"], "episodes": world.played.total()}
    alarms = {"paused": healthy.pauses > 0, "set runs aside": "set aside" in healthy.log}
    alarms["warned"] = "but the scores stand" in healthy.log
    stage, breakage = draw_breakage(seed, world)
    broken, taken, repaired = play_and_repair(
        world := replace(World.random(seed, GUESSING), breakage=breakage), gate
    )
    named, unbroken = CAUSES[breakage.kind] in broken.log, {each.name: each for each in healthy.figures}
    turned_false = (each.is_false and not unbroken.get(each.name, each).is_false for each in broken.figures)
    false = not broken.figures or any(turned_false)
    verdicts = [[(each.name, each.verdict) for each in outcome.figures] for outcome in (healthy, broken)]
    found = (1, bool(world.spoiled), named, broken.pauses > 0, broken.figures == healthy.figures)
    same = verdicts[0] == verdicts[1]
    found += (
        same,
        not same and not named,
        false and not named,
        taken > 0,
        repaired.figures == healthy.figures,
    )
    counts = dict(zip(COLUMNS, found, strict=True))
    remark = (
        f"seed {seed}: {breakage.kind} in {stage}, from {breakage.onset} for {breakage.length}; "
        f"{broken.spoiled} of {len(world.spoiled)} spoiled runs still count"
        f"{'; false' * false}{'; named' * named}{'; healthy one alarmed' * any(alarms.values())}"
        f"{'; DIFFERS after set-aside' * (not counts['same after set-aside'])}"
    )
    is_clean = counts["same figures"] and counts["same after set-aside"] and not any(alarms.values())
    return controls | alarms, counts, (breakage.kind, f"in {stage}", "All"), "" if is_clean else remark


def measure_all(seeds, options):
    """Yield each seed with its result, measuring only those that the file of results lacks."""
    path, kept = options.results, {}
    if path and path.exists():
        lines = map(json.loads, path.read_text().splitlines())
        kept = {seed: result for gate, seed, result in lines if gate == options.gate}
    with ProcessPoolExecutor(options.processes) as pool:
        measured = pool.map(partial(measure, gate=options.gate), [seed for seed in seeds if seed not in kept])
        for seed in seeds:
            if seed not in kept:
                kept[seed] = next(measured)
                if path:
                    with path.open("a") as file:
                        file.write(json.dumps([options.gate, seed, kept[seed]]) + "\n")
            yield seed, kept[seed]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--campaigns", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=1300)
    parser.add_argument("--gate", default=SearchSettings().gate)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--results", type=Path, help="Keeps a line for each seed, and resumes from them.")
    options = parser.parse_args()
    healthy, rows = Counter(), defaultdict(Counter)
    seeds = range(options.first_seed, options.first_seed + options.campaigns)
    for seed, (unbroken, counts, names, remark) in measure_all(seeds, options):
        healthy.update(unbroken)
        for name in names:
            rows[name].update(counts)
        print(remark or f"seed {seed}: as unbroken", flush=True)
    print(f"\n| Breakage | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 1)}|")
    for name in (*CAUSES, *(f"in {stage}" for stage in STAGES), "All"):
        print(f"| {name} | {' | '.join(str(int(rows[name][column])) for column in COLUMNS)} |")
    print("", *(f"{name}: {meaning}" for name, meaning in COLUMNS.items()), sep="\n")
    print(f"\n{len(seeds)} healthy campaigns:", ", ".join(f"{n:d} {name}" for name, n in healthy.items()))


if __name__ == "__main__":
    main()
