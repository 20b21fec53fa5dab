"""Runs a benchmark's code in a bridge process, under its own Python, as its libraries conflict with ours."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from harvest.envs.rpc import RpcProcess
from harvest.errors import InfrastructureError, InputError

_SERVER = Path(__file__).parent / "bridge_server.py"
_OUR_PYTHON = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")


class BridgedEnvironment:
    """A base for an environment that calls the class `{NAME}Bridge` in the file `BRIDGE_FILE`."""

    NAME: ClassVar[str]
    BRIDGE_FILE: ClassVar[Path]
    CLOSING_SECONDS: ClassVar[float]
    _bridge: RpcProcess | None = None

    def close(self) -> None:
        bridge, self._bridge = self._bridge, None
        if bridge is not None:
            bridge.close(self.CLOSING_SECONDS)

    def _start_bridge(self, python: Path, folder: Path, variables: Mapping[str, str]) -> RpcProcess:
        # It gets the user's variables, such as cloud credentials. No code of a harness runs in it.
        inherited = {name: value for name, value in os.environ.items() if name not in _OUR_PYTHON}
        command = [str(python.absolute()), str(_SERVER), str(self.BRIDGE_FILE), f"{self.NAME}Bridge"]
        try:
            return RpcProcess(self.NAME, command, folder, {**inherited, **variables})
        except (OSError, ValueError) as error:
            fix = "Correct [environment.options] python, or that folder."
            raise InputError(f"Cannot run {command[0]} in {folder}: {error}. {fix}") from error

    def _call_bridge(self, function: str, **arguments: object) -> Any:
        if self._bridge is None:
            raise InfrastructureError(f"{self.NAME} is not running. Reset it first.")
        try:
            return self._bridge.call(function, None, **arguments)  # [environment] patience_seconds limits it
        except InfrastructureError:
            self.close()
            raise
