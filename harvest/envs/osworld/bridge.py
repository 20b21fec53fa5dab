"""Holds OSWorld's DesktopEnv. Run by path, under OSWorld's own Python, with no other imports.

Requests and answers are JSON lines. When its input closes, it releases the machine and ends.
"""

from __future__ import annotations

import base64
import fcntl
import hashlib
import importlib
import importlib.util
import json
import os
import queue
import signal
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any

ACTION_LIMIT_SECONDS = 85  # the controller gives up after 90, and answers as if it had lost the machine
LOST = "The virtual machine does not answer."
UNREACHED = ("Retry limit reached", "Failed to execute bash script after")


class OSWorldBridge:
    def __init__(self) -> None:
        self.env: Any = None
        self._set_up = True

    def fingerprint(self) -> str | None:
        """Of the source, since people edit evaluators in a checkout whose version never changes."""
        spec = importlib.util.find_spec("desktop_env")
        if spec is None or not spec.submodule_search_locations:
            return None
        package, digest = Path(next(iter(spec.submodule_search_locations))), hashlib.sha256()
        for path in sorted(package.rglob("*.py")):
            digest.update(path.read_bytes())
        return digest.hexdigest()[:20]

    def start(self, settings: dict[str, Any]) -> None:
        if machine := settings.get("path_to_vm"):
            claim(Path(os.path.expandvars(machine)).expanduser())
        factory = importlib.import_module("desktop_env.desktop_env").DesktopEnv
        # Kept before it is built, so that a machine is released even if we are stopped while it boots.
        self.env = factory.__new__(factory)
        self.env.__init__(**settings)
        controller = type(self.env.setup_controller)
        original = controller.setup

        def setup(*arguments: Any, **keywords: Any) -> Any:
            outcome = original(*arguments, **keywords)
            self._set_up = outcome is not False
            return outcome

        controller.setup = setup  # DesktopEnv carries on after a failed set-up, and would score it

    def reset(self, task: dict[str, Any], seconds: float) -> dict[str, Any]:
        self.env.reset(task_config=task)
        self.env.is_environment_used = True  # it notices steps, but not scripts
        self._require_set_up()
        time.sleep(seconds)
        return self.observe()

    def observe(self) -> dict[str, Any]:
        return encode(self.env._get_obs())

    def step(self, action: str, pause: float) -> dict[str, Any]:
        controller, refusals = self.env.controller, []
        original = controller.execute_python_command

        def execute(command: str) -> Any:  # `step` discards the outcome
            started = time.monotonic()
            outcome = original(command)
            if outcome is None and time.monotonic() - started < ACTION_LIMIT_SECONDS:
                raise ConnectionError(LOST)
            if outcome is None or outcome.get("returncode"):
                said = str(outcome.get("error") or "") if outcome else "it ran out of time"
                refusals.append("The action failed: " + said.strip().rpartition("\n")[2][:500])
            return outcome

        controller.execute_python_command = execute
        try:
            observation, _, done, _ = self.env.step(action, pause)
        finally:
            del controller.execute_python_command
        return dict(encode(observation), done=bool(done), refusal=refusals[0] if refusals else None)

    def run(self, language: str, script: str, seconds: int) -> dict[str, Any]:
        controller = self.env.controller
        python = language == "python"
        outcome = (
            controller.run_python_script(script) if python else controller.run_bash_script(script, seconds)
        ) or {}
        error = str(outcome.get("error") or "")
        if not outcome or any(words in error for words in UNREACHED):
            self._require_machine()
        code = outcome.get("returncode", outcome.get("return_code", outcome.get("status") != "success"))
        return {"returncode": int(code or 0), "output": str(outcome.get("output") or ""), "error": error}

    def evaluate(self, seconds: float) -> float:
        time.sleep(seconds)
        score = float(self.env.evaluate())
        self._require_set_up()
        if score < 1:
            self._require_machine()  # a getter that cannot reach it reports a missing file
        return score

    def _require_set_up(self) -> None:
        if not self._set_up:
            raise ConnectionError("The task's set-up did not reach the virtual machine.")

    def _require_machine(self) -> None:
        if not self.env.controller.get_screenshot():
            raise ConnectionError(LOST)


def encode(observation: dict[str, Any]) -> dict[str, Any]:
    if not observation["screenshot"]:
        raise ConnectionError(LOST)
    picture = base64.b64encode(observation["screenshot"]).decode()
    return {"screenshot": picture, "tree": observation.get("accessibility_tree")}


def claim(machine: Path) -> None:
    """Two workers on one VMware or VirtualBox machine would spoil each other's episodes, silently."""
    if machine.suffix in (".vmx", ".vbox") and machine.exists():
        try:
            fcntl.flock(os.open(machine.parent, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RuntimeError(
                f"{machine} is in use. Set [rollouts] workers = 1, or leave out path_to_vm."
            ) from None


def listen(requests: queue.SimpleQueue[bytes], incoming: int) -> None:
    for line in os.fdopen(incoming, "rb"):
        requests.put(line)
    os.kill(os.getpid(), signal.SIGUSR1)  # also ends a call that hangs


def leave(*_: object) -> None:
    for number in (signal.SIGUSR1, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    raise SystemExit


def main() -> None:
    incoming, answers, nothing = os.dup(0), os.fdopen(os.dup(1), "w"), os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)  # OSWorld prints
    sys.path[0] = str(Path.cwd())
    bridge = OSWorldBridge()
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    for number in (signal.SIGUSR1, signal.SIGTERM):
        signal.signal(number, leave)
    try:
        threading.Thread(target=listen, args=(requests, incoming), daemon=True).start()
        while True:
            request = json.loads(requests.get())
            try:
                answer = {"result": getattr(bridge, request["call"])(**request["arguments"])}
            except Exception as error:
                answer = {"failure": traceback.format_exception_only(type(error), error)[-1].strip()}
            print(json.dumps(answer), file=answers, flush=True)
    finally:
        for descriptor in (1, 2):  # with nobody left to read, a provider's print would raise
            os.dup2(nothing, descriptor)
        try:
            if bridge.env is not None:
                bridge.env.close()
        finally:
            os._exit(0)


if __name__ == "__main__":
    main()
