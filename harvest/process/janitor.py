"""Clears up after a Harvest process, however that ends. Run by path, so it imports nothing of ours.

Usage: janitor.py FOLDER PREFIX. Its input has a line `+ID` for each process group that begins, and `-ID`
for each that ends. When the input closes, it ends the groups that are left, and removes what has the prefix.
"""

import contextlib
import os
import shutil
import signal
import stat
import sys
import time
from pathlib import Path

MAX_SWEEPS = 10
SWEEP_PAUSE_SECONDS = 0.5


def remove_tree(folder: Path) -> None:
    """Remove a folder, with any parts that their owner made unreadable, as a harness may have."""
    with contextlib.suppress(OSError):
        folder.rmdir()  # most are empty
        return
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink():
        with contextlib.suppress(OSError):
            folder.chmod(stat.S_IRWXU)
            for parent, names, _ in os.walk(folder):
                for inner in (Path(parent, name) for name in names):
                    if not inner.is_symlink():
                        inner.chmod(stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)


def main(folder: str, prefix: str) -> None:
    """Track process groups until stdin closes, then kill those left and remove the prefix's folders."""
    groups: set[int] = set()
    for number in map(int, sys.stdin):
        (groups.add if number > 0 else groups.discard)(abs(number))
    for group in groups:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    for _ in range(MAX_SWEEPS):
        if not (left := list(Path(folder).glob(f"{prefix}*"))):
            return
        for path in left:
            remove_tree(path)
        time.sleep(SWEEP_PAUSE_SECONDS)  # a child that is still ending may write there again


if __name__ == "__main__":
    main(*sys.argv[1:])
