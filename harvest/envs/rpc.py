"""Calls the functions of an environment that runs in a child process."""

import ast
import json
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from harvest.errors import InfrastructureError, InputError
from harvest.process import NO_DEADLINE, JsonLinesProcess, countdown

MAX_ANSWER_BYTES = 128 * 2**20
MAX_ACTION_CHARS = 100_000
_OUR_PYTHON = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")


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


class RpcEnvironment:
    """A base for an environment that runs in a child process, which is closed when a call fails."""

    NAME: ClassVar[str]
    CLOSING_SECONDS: ClassVar[float]
    _child: RpcProcess | None = None
    _timeout_seconds: float | None = None  # without one, [environment] patience_seconds limits a call

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.close(self.CLOSING_SECONDS)

    def _call(self, function: str, **arguments: object) -> Any:
        if self._child is None:
            raise InfrastructureError(f"{self.NAME} is not running. Reset it first.")
        try:
            return self._child.call(function, self._timeout_seconds, **arguments)
        except InfrastructureError:
            self.close()
            raise


def action_source_error(source: str) -> str | None:
    """Return why an action is too long or is not valid Python, if so. It is parsed, and not run."""
    if len(source) > MAX_ACTION_CHARS:
        return f"One action holds at most {MAX_ACTION_CHARS:,} characters."
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return f"The action is not valid Python: {error}"
    return None


def start_bridge(benchmark: str, python: Path, folder: Path, variables: Mapping[str, str]) -> RpcProcess:
    """Serve the class in a benchmark's bridge.py under its own Python, whose libraries conflict with ours."""
    # It gets the user's variables, such as cloud credentials. No code of a harness runs in it.
    inherited = {name: value for name, value in os.environ.items() if name not in _OUR_PYTHON}
    files = (Path(__file__).parent / name for name in ("bridge_server.py", f"{benchmark.lower()}/bridge.py"))
    command = [str(python.absolute()), *map(str, files), f"{benchmark}Bridge"]
    try:
        return RpcProcess(benchmark, command, folder, {**inherited, **variables})
    except (OSError, ValueError) as error:
        fix = "Correct [environment.options] python, or that folder."
        raise InputError(f"Cannot run {command[0]} in {folder}: {error}. {fix}") from error
