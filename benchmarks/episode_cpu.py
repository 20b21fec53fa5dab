"""CPU time for one browser episode, by process. Linux only.

    python benchmarks/episode_cpu.py

It shows where the runner's overhead goes. The first pass warms everything up and is not counted.
"""

import argparse
import io
import os
import tempfile
from collections import Counter
from pathlib import Path

from harvest.campaign.session import open_session
from harvest.examples import browser_example
from harvest.progress import Progress
from harvest.rollout.runner import RolloutRequest
from harvest.scaffold import write_campaign


def family(pid):
    yield pid
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in listing.read_text().split():
            yield from family(int(child))


def cpu_ms():
    used, shims = Counter(), set()
    for pid in family(os.getpid()):
        command = Path(f"/proc/{pid}/cmdline").read_text()
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        user, system, *of_children = (1000 * int(n) / os.sysconf("SC_CLK_TCK") for n in fields[11:15])
        if pid == os.getpid():
            name = "coordinator: model, gateway, ledger"
        elif "harvest.rollout.worker" in command:
            name = "workers: Playwright's client, store"
        elif "shim.py" in command and "--unshare-all" not in command:
            name = "relays" if int(fields[1]) in shims else "shims"
            shims.add(pid)
            used["harness forks"] += sum(of_children)
        else:
            name = "Chromium" if "chrom" in command else "Playwright's driver"
        used[name] += user + system
    return used


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--episodes", type=int, default=60)
    episodes = parser.parse_args().episodes
    with tempfile.TemporaryDirectory() as temporary:
        write_campaign(Path(temporary), browser_example(1))
        with open_session(Path(temporary), Progress(io.StringIO())) as session:
            tasks, readings = [*session.tasks.search, *session.tasks.validation], []
            tasks = tasks[:: max(1, len(tasks) // episodes)][:episodes]
            for repeat in range(2):
                requests = [RolloutRequest(session.campaign.seed, task, "search", repeat) for task in tasks]
                rollouts = session.runner.run(requests, "")
                readings.append(cpu_ms())
    used = readings[1] - readings[0]
    print(f"{len(tasks)} episodes of {sum(r.steps for r in rollouts) / len(tasks):.1f} steps")
    for name, ms in used.most_common():
        print(f"{name:40}{ms / len(tasks):7.1f} ms {ms / used.total():5.0%}")


if __name__ == "__main__":
    main()
