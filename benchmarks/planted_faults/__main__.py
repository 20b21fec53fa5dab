"""Measures whether the roles find and repair faults that were planted in a competent harness.

Usage: python benchmarks/planted_faults COMMAND. README.md, beside this file, has the method.
Only `score --details` prints anything about the faults.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from layout import BASELINE, CASES, ENDED, VARIANTS, requests_folder

POLL_SECONDS = 1


def prepare(options: argparse.Namespace) -> None:
    """Write the campaigns and play their baselines."""
    import campaigns

    for case in options.cases:
        print(campaigns.prepare(options.root, case), flush=True)


def healthy(options: argparse.Namespace) -> None:
    """Score the harness with no fault in it."""
    import campaigns

    print(campaigns.score_healthy(options.root))


def run(options: argparse.Namespace) -> None:
    """Run or resume one variant of each case, in turn."""
    folders = {case: requests_folder(options.root, case, options.variant) for case in options.cases}
    for case, requests in folders.items():
        if not (options.root / case / BASELINE / "state").exists():
            sys.exit(f"{case} has no baseline in {options.root}. Run `prepare` first.")
        requests.mkdir(parents=True, exist_ok=True)
        (requests / ENDED).unlink(missing_ok=True)
    if options.background:
        command = [sys.executable, *(word for word in sys.argv if word != "--background")]
        with (options.root / "background.log").open("a") as log:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        print(f"Process {process.pid} writes its requests to:", *folders.values(), sep="\n")
        return
    waiting = dict(folders)
    try:
        import campaigns

        for case, requests in folders.items():
            campaigns.run(
                options.root, case, options.variant, requests, options.validator, options.experiments
            )
            (waiting.pop(case) / ENDED).write_text("The campaign has ended.")
            print(f"{case} {options.variant}: ended", flush=True)
    finally:
        for requests in waiting.values():
            (requests / ENDED).write_text("The campaign was interrupted. Tell whoever started it.")


def wait(options: argparse.Namespace) -> None:
    """Wait for unanswered requests and print their folders, or say that the campaign has ended."""
    if not (folder := options.requests).is_dir():
        sys.exit(f"{folder} is not a folder. Give the one that `run` printed.")
    deadline, before = time.monotonic() + options.seconds, []
    while time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        if (folder / ENDED).exists():
            print((folder / ENDED).read_text())
            return
        asked = [file.parent for file in sorted(folder.glob("*/request.md"))]
        unanswered = [f for f in asked if not (f / "reply.json").exists() or (f / "problem.txt").exists()]
        if unanswered and unanswered == before:  # requests that are made together are printed together
            print(*unanswered, sep="\n")
            return
        before = unanswered
    print("Nothing yet. Wait again.")


def score(options: argparse.Namespace) -> None:
    """Print each variant's figures."""
    import scores

    scores.report(options.root, options.details)


def main() -> None:
    def absolute(path: str) -> Path:
        return Path(path).resolve()

    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    commands = parser.add_subparsers(required=True)
    parsers = {}
    for command in (prepare, healthy, run, wait, score):
        parsers[command] = each = commands.add_parser(
            command.__name__, help=command.__doc__, allow_abbrev=False
        )
        each.set_defaults(command=command)
        each.add_argument("requests" if command is wait else "root", type=absolute)
    parsers[run].add_argument("variant", choices=VARIANTS)
    for command in (prepare, run):
        parsers[command].add_argument("--cases", nargs="+", choices=CASES, default=CASES, metavar="case-NN")
    parsers[run].add_argument("--background", action="store_true")
    parsers[run].add_argument("--validator", help="such as builtin; by default as the other roles")
    parsers[run].add_argument("--experiments", action="store_true", help="allow interventions and probes")
    parsers[wait].add_argument("--seconds", type=float, default=540, help="the longest wait")
    parsers[score].add_argument("--details", action="store_true", help="show the faults beside the findings")
    options = parser.parse_args()
    options.command(options)


if __name__ == "__main__":
    main()
