"""A child process that answers each line of JSON with one of its own."""

import contextlib
import json
import os
import select
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harvest.errors import InfrastructureError
from harvest.process import OutputTail, kill_process_group

MAX_ANSWER_BYTES = 128 * 2**20


class RpcProcess:
    """It must end itself when its input closes, which is also what happens if Harvest is killed."""

    def __init__(self, name: str, command: Sequence[str], folder: Path, variables: Mapping[str, str]) -> None:
        self._name, pipe = name, subprocess.PIPE
        self._process = subprocess.Popen(
            command, cwd=folder, env=variables, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._requests, self._answers = self._process.stdin, self._process.stdout
        self._complaints = OutputTail(self._process.stderr)

    def call(self, call: str, patience: float | None, /, **arguments: object) -> Any:
        """Raises InfrastructureError if it fails, dies or is silent for `patience` seconds."""
        try:
            self._requests.write(json.dumps({"call": call, "arguments": arguments}).encode() + b"\n")
            self._requests.flush()
            answer = json.loads(self._read_line(patience))
        except (OSError, ValueError) as error:
            raise InfrastructureError(
                f"{self._name} gave no answer to {call} ({error}). {self._complaints.text()[-1000:]}"
            ) from error
        if "failure" in answer:
            raise InfrastructureError(f"{self._name} failed: {answer['failure']}")
        return answer["result"]

    def close(self, grace_seconds: float = 0) -> None:
        with contextlib.suppress(OSError):
            self._requests.close()
        kill_process_group(self._process, grace_seconds)
        self._answers.close()

    def _read_line(self, patience: float | None) -> bytearray:
        line, started, watched = bytearray(), time.monotonic(), select.poll()
        watched.register(self._answers, select.POLLIN)
        while not line.endswith(b"\n"):
            left = None if patience is None else max(0, patience - (time.monotonic() - started)) * 1000
            if not watched.poll(left):
                raise TimeoutError(f"silent for {patience:g} seconds")
            if not (chunk := os.read(self._answers.fileno(), 2**20)):
                raise OSError("it ended")
            if len(line := line + chunk) > MAX_ANSWER_BYTES:
                raise OSError("its answer is too long")
        return line
