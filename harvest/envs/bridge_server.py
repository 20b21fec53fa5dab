"""Answers calls to a bridge class, in JSON lines, until its input closes. Usage: bridge_server.py FILE CLASS.

It and FILE run under a benchmark's own Python, so they import nothing of Harvest's.
"""

from __future__ import annotations

import json
import os
import queue
import runpy
import signal
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path


def exit_when_input_closes(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the lines. When they end, or on SIGTERM, raise SystemExit even in the middle of a call."""
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read() -> None:
        for line in lines:
            requests.put(line)
        os.kill(os.getpid(), signal.SIGUSR1)

    def exit_once(*_: object) -> None:
        for number in (signal.SIGUSR1, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        raise SystemExit

    for number in (signal.SIGUSR1, signal.SIGTERM):
        signal.signal(number, exit_once)
    threading.Thread(target=read, daemon=True).start()
    return iter(requests.get, b"")


def main(file: str, class_name: str) -> None:
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(null := os.open(os.devnull, os.O_RDWR), 0)
    os.dup2(2, 1)  # benchmarks print
    bridge = runpy.run_path(file)[class_name]()
    sys.path[0], sys.argv = str(Path.cwd()), [file]
    try:
        for line in exit_when_input_closes(requests) if bridge.INTERRUPTIBLE else requests:
            request = json.loads(line)
            try:
                answer = {"result": getattr(bridge, request["call"])(**request["arguments"])}
            except Exception as error:
                lines = traceback.format_exception_only(type(error), error)
                answer = {"failure": "".join(lines).strip()[:1000]}
            print(json.dumps(answer, default=lambda array: array.tolist()), file=answers, flush=True)
    finally:
        for descriptor in (1, 2):  # with nobody left to read, a print in `close` would raise
            os.dup2(null, descriptor)
        try:
            bridge.close()
        finally:
            os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
