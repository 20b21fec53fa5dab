"""Calls the functions of an environment that runs in a child process."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harvest.errors import InfrastructureError
from harvest.process import NO_DEADLINE, JsonLinesProcess, countdown

MAX_ANSWER_BYTES = 128 * 2**20


class RpcProcess(JsonLinesProcess):
    """A child that answers each named call with a result or a failure. Errors call it by `name`."""

    def __init__(self, name: str, command: Sequence[str], folder: Path, variables: Mapping[str, str]) -> None:
        super().__init__(command, folder, variables)
        self._name = name

    def call(self, function: str, timeout_seconds: float | None, /, **arguments: object) -> Any:
        """Return the function's result. Raises InfrastructureError if it fails, dies or takes too long."""
        seconds_left = NO_DEADLINE if timeout_seconds is None else countdown(timeout_seconds)
        try:
            self.send(json.dumps({"call": function, "arguments": arguments}), seconds_left)
            answer = json.loads(self.receive(seconds_left, MAX_ANSWER_BYTES))
        except (BufferError, EOFError, OSError, ValueError) as error:
            cause = f"silent for {timeout_seconds:g} seconds" if isinstance(error, TimeoutError) else error
            raise InfrastructureError(
                f"{self._name} gave no answer to {function} ({cause}). {self.stderr.text()[-1000:]}"
            ) from error
        if "failure" in answer:
            raise InfrastructureError(f"{self._name} failed: {answer['failure']}")
        return answer["result"]
