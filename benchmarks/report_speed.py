"""Time the report of a long campaign: a made-up ledger over the real runs of a short one.

    python benchmarks/report_speed.py CAMPAIGN [--tasks 80] [--rounds 10]

Each task has three runs a round and a finding, and each round four attempts with ten verdicts. The runs'
folders repeat, so every one is read and compared, but the file holds fewer distinct screens than a real one.
"""

import argparse
import itertools
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from harvest.report import write_report
from ledger import records
from ledger.history import read_attempts
from ledger.reader import open_snapshot
from ledger.writer import Ledger

REPEATS, ATTEMPTS, VERDICTS, MODES = 3, 4, 10, 20


def like(record, **changes):
    return record.model_copy(update=changes | {"recorded_at": records.now()})


def inflate(real, ledger, tasks, rounds):
    attempt = next((attempt for attempt in read_attempts(real) if attempt.verdicts), None)
    if attempt is None:
        raise SystemExit("That campaign has no verdict to copy. Give one in which a patch was promoted.")
    finding, mode, scored = (real.read(kind)[0] for kind in (records.Finding, records.Mode, records.Round))
    pools = defaultdict(list)
    for rollout in real.read(records.Rollout, split="search"):
        pools[rollout.task_id].append(rollout)
    sources = dict(
        zip((f"task-{n}" for n in range(tasks)), itertools.cycle(map(itertools.cycle, pools.values())))
    )

    def runs(harness, names):
        return [
            like(next(sources[task]), id=f"{harness}-{task}-{n}", harness=harness, task_id=task, repeat=n)
            for task in names
            for n in range(REPEATS)
        ]

    ledger.add(like(real.read(records.CampaignRecord)[0], seed="h0"))
    names, base, number = list(sources), "h0", 0
    ledger.add(*runs(base, names))
    for round in range(1, rounds + 1):
        found = [
            like(
                finding,
                id=f"{round}-{task}",
                round=round,
                task_id=task,
                rollout=f"{base}-{task}-0",
                dropped=None,
            )
            for task in names
        ]
        modes = [
            like(
                mode,
                id=f"m{n}",
                round=round,
                tasks=tuple(names[n::MODES]),
                findings=tuple(f.id for f in found[n::MODES]),
            )
            for n in range(MODES)
        ]
        ledger.add(*found, *modes, like(scored, number=round, harness=base))
        for wins in [False] * (ATTEMPTS - 1) + [True]:
            number += 1
            aimed = tuple(names[(number * VERDICTS + n) % tasks] for n in range(min(VERDICTS, tasks)))
            prediction = records.Prediction(id="P1", statement="Fewer loops.", tasks=aimed)
            ledger.add(
                *runs(f"h{number}", names if wins else aimed),
                like(attempt.plan, attempt=number, round=round, base=base, predictions=(prediction,)),
                like(attempt.patch, attempt=number, harness=f"h{number}"),
                *(like(attempt.verdicts[0], attempt=number, prediction="P1", task_id=task) for task in aimed),
                like(attempt.decision, attempt=number, decision="promote" if wins else "reject"),
            )
        base = f"h{number}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("campaign", type=Path)
    parser.add_argument("--tasks", type=int, default=80)
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    state = options.campaign / "state"
    with (
        tempfile.TemporaryDirectory() as folder,
        Ledger(Path(folder)) as ledger,
        open_snapshot(state) as real,
    ):
        inflate(real, ledger, options.tasks, options.rounds)
        out, wall, cpu = Path(folder) / "report.html", time.monotonic(), time.process_time()
        write_report(ledger, state, out)
        wall, cpu = time.monotonic() - wall, time.process_time() - cpu
        print(f"{wall:.1f} s, {cpu:.1f} s of CPU, {out.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
