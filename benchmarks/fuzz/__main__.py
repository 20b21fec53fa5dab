"""Fuzz the action parser, the browser's input and the trajectory readers.

    python benchmarks/fuzz [TARGET...] [--seed N] [--seconds S] [--case N]

A case depends only on its target, seed and number; `--case` plays one again, with its traceback. Cases run
in a child process, so a crash of the interpreter, a hang or a flood of memory is reported like any fault.
"""

import argparse
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import logs
import sources

TARGETS = {
    "programs": sources.programs,
    "damaged": sources.damaged,
    "browser": sources.browser,
    "osworld": logs.osworld,
    "osreward": logs.osreward,
}
HANG_CPU_SECONDS = 5
HANG_SECONDS = 120
MAX_BYTES = 2 * 2**30


def play(target, seed, number):
    with tempfile.TemporaryDirectory() as folder:
        TARGETS[target](random.Random(f"{target}:{seed}:{number}"), Path(folder))


def work(target, seed, seconds, number, faults):
    if target != "browser":  # Chromium would inherit the limit
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    clock, seen = time.monotonic if target == "browser" else time.process_time, set()
    end = clock() + seconds
    while clock() < end:
        signal.setitimer(signal.ITIMER_PROF, HANG_CPU_SECONDS)
        signal.alarm(HANG_SECONDS)
        try:
            play(target, seed, number.value)
        except Exception as error:
            faults.value += 1
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (place := f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}") not in seen:
                seen.add(place)
                print(f"{target} case {number.value}: {place}: {ascii(str(error))[:300]}", flush=True)
        number.value += 1
    sources.OPEN.close()


def fuzz(target, seed, seconds):
    context = multiprocessing.get_context("fork")
    number, faults = context.RawValue("q"), context.RawValue("q")
    before, used = sum(os.times()[2:4]), 0.0
    while used < seconds:
        child = context.Process(target=work, args=(target, seed, seconds - used, number, faults))
        child.start()
        child.join()
        used = sum(os.times()[2:4]) - before
        if not child.exitcode:
            break
        fate = (
            "hung" if -child.exitcode in (signal.SIGPROF, signal.SIGALRM) else f"died with {child.exitcode}"
        )
        print(f"{target} case {number.value}: {fate}", flush=True)
        number.value, faults.value = number.value + 1, faults.value + 1
    print(f"{target}: {number.value} cases in {used:.0f} CPU seconds, {faults.value} faults", flush=True)
    return faults.value


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=20, help="for each target")
    parser.add_argument("--case", type=int)
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"{min(unknown)} is not one of {', '.join(TARGETS)}")
    targets = options.targets or list(TARGETS)
    if options.case is not None:
        with sources.OPEN:
            return play(targets[0], options.seed, options.case)
    return int(sum(fuzz(target, options.seed, options.seconds) for target in targets) > 0)


if __name__ == "__main__":
    sys.exit(main())
