"""L1: the harness imports, has the interface, and passes its own tests."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from harvest.config import Config
from harvest.config.harness import is_test_file
from harvest.gates.static import added_tests
from harvest.rollout.gateway.client import GatewayAddress, GatewayClient
from harvest.rollout.harness import HarnessCrashError, HarnessProcess
from harvest.sandbox import Sandbox, SandboxAccess
from harvest.workspace import Workspace
from ledger.records import CheckResult

TESTS_FAIL_UNPATCHED = "The new tests ran, and at least one fails without the patch."
TESTS_SHOW_NOTHING = (
    "The new tests show nothing: they pass without the patch too, or the command does not run them."
)
_SIGNS_OF_CONFINEMENT = ("No module named", "No such file", "Read-only", "unreachable", "name resolution")


def check_smoke(folder: Path, config: Config, new_tests: Sequence[str] = ()) -> CheckResult:
    """Start the harness in the sandbox and run its tests. `folder` is a copy that they may write to."""
    sandbox = Sandbox(config.sandbox, config.harness.python)
    problem = _start_problem(folder, config, sandbox) or _test_problem(folder, config, sandbox, new_tests)
    if problem and sandbox.confined and any(error in problem for error in _SIGNS_OF_CONFINEMENT):
        problem += (
            "\nThe sandbox has no network, and shows other folders only if [sandbox] read_only lists them."
        )
    passed = "Imports, builds and resets" + (
        "; its tests pass." if config.harness.tests else "; [harness] tests names no command, so no test ran."
    )
    return CheckResult(gate="L1", passed=problem is None, reason=problem or passed)


def check_patched(workspace: Workspace, base: str, candidate: str, config: Config) -> CheckResult:
    """Run L1 on a patched harness, and say what the tests that the patch adds have shown."""
    new_tests = added_tests(workspace.changes(base, candidate))
    with workspace.copy_of(candidate) as folder:
        result = check_smoke(folder, config, new_tests)
    if not result.passed or not config.harness.tests:
        return result
    sandbox = Sandbox(config.sandbox, config.harness.python)
    # A test can switch off others in its process, so the older ones also run without the newer.
    since_seed = added_tests(workspace.changes(workspace.first_ancestor(base), candidate))
    for left_out in filter(None, dict.fromkeys([tuple(new_tests), tuple(since_seed)])):
        with workspace.copy_of(candidate) as folder:
            for name in left_out:
                (folder / name).unlink()
            if problem := _test_problem(folder, config, sandbox):
                return CheckResult(
                    gate="L1", passed=False, reason=f"Without {', '.join(left_out)}: {problem}"
                )
    if not new_tests:
        return result
    with workspace.copy_of(base) as folder:
        for name in new_tests:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(workspace.read(candidate, name))
        fails_unpatched = _test_problem(folder, config, sandbox, new_tests) is not None
    shown = TESTS_FAIL_UNPATCHED if fails_unpatched else TESTS_SHOW_NOTHING
    return CheckResult(gate="L1", passed=True, reason=f"{result.reason} {shown}")


def _start_problem(folder: Path, config: Config, sandbox: Sandbox) -> str | None:
    no_backbone = GatewayClient(GatewayAddress(socket="", token=""))
    with contextlib.closing(HarnessProcess(folder, config.harness.entry, no_backbone, sandbox)) as harness:
        try:
            harness.begin_episode("smoke", config.backbone.model_dump())
        except HarnessCrashError as error:
            return f"{config.harness.entry} does not start:\n{error}"
    return None


def _with_new_tests(command: Sequence[str], new_tests: Sequence[str]) -> list[str]:
    """Return the test command. One that lists its files one by one also gets the new ones."""
    lists_files = command[0] == "-m" and is_test_file(command[-1]) and command[-2] not in ("-p", "--ignore")
    return [*command, *new_tests] if lists_files else list(command)


def _test_problem(
    folder: Path, config: Config, sandbox: Sandbox, new_tests: Sequence[str] = ()
) -> str | None:
    if not config.harness.tests:
        return None
    seconds = config.sandbox.test_seconds
    command = [sandbox.python, *_with_new_tests(config.harness.tests, new_tests)]
    finished = sandbox.run(command, folder, SandboxAccess(writable=(folder,)), seconds)
    if finished.code == 0:
        return None
    what = f"took over [sandbox] test_seconds, {seconds:g}" if finished.code is None else "fail"
    return f"The harness's tests {what}:\n{finished.output.replace(f'{folder}/', '')}"
