"""Runs the user's command, and ends it when Harvest goes. Run by path, with no other imports.

Usage: supervisor.py COMMAND STAMP. The end of stdin is the order to stop. STAMP is made at that moment, or
when the command ends, so results that are older than it were played while the gateway was there.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

POLL_SECONDS = 0.05
GRACE_SECONDS = 120
"""The time between SIGTERM and SIGKILL, in which the command can release its machines."""


def main(command: str, stamp: str) -> None:
    """Run the command until it ends or stdin closes, then end its process group and exit with its code."""
    process = subprocess.Popen(command, shell=True, stdin=subprocess.DEVNULL, start_new_session=True)
    while process.poll() is None and not select.select([sys.stdin], [], [], POLL_SECONDS)[0]:
        pass
    with contextlib.suppress(OSError):
        Path(stamp).touch()
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        end = time.monotonic() + GRACE_SECONDS
        while time.monotonic() < end and _group_is_alive(process.pid):
            time.sleep(POLL_SECONDS)
        os.killpg(process.pid, signal.SIGKILL)
    code = process.wait()
    sys.exit(code if code >= 0 else 128 - code)


def _group_is_alive(group: int) -> bool:
    """Return whether a process of the group still runs. Zombies, which a container may keep, do not count."""
    os.killpg(group, 0)
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, its_group, *_ = path.read_bytes().rpartition(b")")[2].split()
            if int(its_group) == group and state != b"Z":
                return True
    return sys.platform != "linux"


if __name__ == "__main__":
    main(*sys.argv[1:])
