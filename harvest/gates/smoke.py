"""L1: the harness imports, has the interface, and passes its own tests."""

import contextlib
from pathlib import Path

from harvest.config import Config
from harvest.rollout.gateway.client import GatewayAddress, GatewayClient
from harvest.rollout.harness import HarnessCrashError, HarnessProcess
from harvest.sandbox import Sandbox, SandboxAccess
from ledger.records import CheckResult

_SIGNS_OF_CONFINEMENT = ("No module named", "No such file", "Read-only", "unreachable", "name resolution")


def check_smoke(folder: Path, config: Config) -> CheckResult:
    """Start the harness in the sandbox and run its tests. `folder` is a copy that they may write to."""
    sandbox = Sandbox(config.sandbox, config.harness.python)
    problem = _start_problem(folder, config, sandbox) or _test_problem(folder, config, sandbox)
    if problem and sandbox.confined and any(error in problem for error in _SIGNS_OF_CONFINEMENT):
        problem += (
            "\nThe sandbox has no network, and shows other folders only if [sandbox] read_only lists them."
        )
    passed = "Imports, builds and resets" + (
        "; its tests pass." if config.harness.tests else "; it has no tests."
    )
    return CheckResult(gate="L1", passed=problem is None, reason=problem or passed)


def _start_problem(folder: Path, config: Config, sandbox: Sandbox) -> str | None:
    no_backbone = GatewayClient(GatewayAddress(socket="", token=""))
    with contextlib.closing(HarnessProcess(folder, config.harness.entry, no_backbone, sandbox)) as harness:
        try:
            harness.begin_episode("smoke", config.backbone.model_dump())
        except HarnessCrashError as error:
            return f"{config.harness.entry} does not start:\n{error}"
    return None


def _test_problem(folder: Path, config: Config, sandbox: Sandbox) -> str | None:
    if not config.harness.tests:
        return None
    seconds = config.sandbox.test_seconds
    finished = sandbox.run(
        [sandbox.python, *config.harness.tests], folder, SandboxAccess(writable=(folder,)), seconds
    )
    if finished.code == 0:
        return None
    what = f"took over [sandbox] test_seconds, {seconds:g}" if finished.code is None else "fail"
    return f"The harness's tests {what}:\n{finished.output.replace(f'{folder}/', '')}"
