"""A harness as a worker sees it: a child process behind the shim, which may crash or hang at any time."""

import base64
import contextlib
import json
import os
import select
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import FiniteFloat, ValidationError

from harvest.process import OutputTail, kill_process_group
from harvest.process.janitor import remove_tree
from harvest.process.scratch import make_scratch
from harvest.records import StepResult
from harvest.rollout.gateway.client import GatewayClient
from harvest.rollout.gateway.proxy import Forwarder
from harvest.sandbox import Sandbox, SandboxAccess
from harvest_core.records import FrozenModel

SHIM = Path(__file__).with_name("shim.py")
MAX_MESSAGE_BYTES = 16_000_000
STARTING_SECONDS = 300.0
ENDING_SECONDS = 5.0

Clock = Callable[[], float]
"""Gives the seconds that the harness has left."""


class HarnessCrashError(Exception):
    """The harness raised, exited or broke the protocol."""


class HarnessTimeoutError(HarnessCrashError):
    """The harness ran past its deadline."""


Request = Literal["prediction", "script", "connect", "calling", "performed", "finished"]


class ShimMessage(FrozenModel):
    """What the shim says. shim.py describes each kind."""

    kind: Literal["imported", "ready", "failed", "ended"] | Request
    reusable: bool = False
    response: str = ""
    actions: tuple[str, ...] = ()
    language: str = ""
    script: str = ""
    error: str = ""
    records_steps: bool = False
    same_turn: bool = False
    point: tuple[FiniteFloat, FiniteFloat] | None = None
    url: str | None = None


def observation_message(result: StepResult) -> dict[str, Any]:
    """Ids go beside the elements, since a harness may unpack each element into a class of its own."""
    seen = result.observation
    obs = seen.extra | {
        "instruction": seen.instruction,
        "screenshot": base64.b64encode(seen.screenshot).decode(),
        "elements": [{k: v for k, v in vars(element).items() if k != "id"} for element in seen.elements],
        "element_ids": [element.id for element in seen.elements],
        "accessibility_tree": seen.accessibility_tree,
        "url": seen.url,
        "error": result.refusal,
        "feedback": result.feedback,
    }
    return {"kind": "predict", "obs": obs}


def countdown(seconds: float) -> Clock:
    end = time.monotonic() + seconds
    return lambda: end - time.monotonic()


class HarnessProcess:
    """Plays episodes one after another, each from a clean state. It starts and restarts as needed."""

    def __init__(self, folder: Path, entry: str, meter: GatewayClient, sandbox: Sandbox) -> None:
        self.folder, self._entry, self._meter, self._sandbox = folder, entry, meter, sandbox
        self._process: subprocess.Popen[bytes] | None = None
        self._in_step = False
        """Whether the shim is waiting for our next message."""
        self._forwarder: Forwarder | None = None

    @property
    def homes(self) -> Path:
        """The folder that holds the episode's home. It has the same path inside the sandbox."""
        return self._scratch / "home"

    def begin(self, seed: str, model: dict[str, Any], clock: Clock, max_steps: int = 1) -> None:
        if self._process is None:
            self._start()
            self._reusable = self._receive(clock, "imported").reusable
            try:
                self._clean_listing = self._listing()
            except OSError:  # it is still changing its files
                self._reusable = False
        self._home = Path(tempfile.mkdtemp(dir=self._scratch / "home"))
        self._send({"seed": seed, "model": model, "home": str(self._home), "max_steps": max_steps}, clock)
        self._receive(clock, "ready")

    def ask(self, message: dict[str, Any], clock: Clock) -> ShimMessage:
        """Answer the harness's last request, and wait for its next."""
        self._send(message, clock)
        return self._receive(clock, *get_args(Request))

    def forward_to(self, port: int) -> str:
        """Return a socket's path that leads from the sandbox to a loopback port, until the episode ends."""
        self._forwarder = Forwarder(path := str(self.homes / "port"), port)
        return path

    def end(self) -> None:
        """Finish the episode. The process is kept only if nothing of the episode can remain in it."""
        if self._forwarder is not None:
            self._forwarder.close()
            self._forwarder = None
        if self._process is not None and self._in_step and self._reusable:
            with contextlib.suppress(HarnessCrashError, OSError):
                self._send({"kind": "end"}, clock := countdown(ENDING_SECONDS))
                alone = self._receive(clock, "ended").reusable
                remove_tree(self._home)
                if alone and self._listing() == self._clean_listing:
                    return
        self.close()

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            self._requests.close()  # the shim takes this as the order to end what it started
            kill_process_group(process, grace_seconds=2)
            self._answers.close()
            remove_tree(self._scratch)

    def _start(self) -> None:
        self._scratch = make_scratch()
        shutil.copytree(self.folder, self._scratch / "harness", symlinks=True)
        sandbox, copy, socket = self._sandbox, self._scratch / "harness", self._meter.gateway.socket
        access = SandboxAccess(readable=(SHIM, Path(socket)) if socket else (SHIM,), writable=(copy,))
        shim = [sandbox.python, str(SHIM), self._entry, socket, "confined" if sandbox.confined else "open"]
        keys = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), self._meter.key)
        self._process = process = subprocess.Popen(
            sandbox.wrap(shim, copy, self._scratch, access),
            cwd=copy,
            env=sandbox.variables(self._scratch) | keys,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        assert process.stdin and process.stdout and process.stderr
        self._requests, self._answers, self._output = (
            process.stdin,
            process.stdout,
            OutputTail(process.stderr),
        )
        os.set_blocking(self._requests.fileno(), False)
        self._unread = bytearray()

    def _listing(self) -> dict[str, int]:
        """All that the harness can write to, with the time of each entry's last change."""
        listing, folders = {}, [entry.path for entry in os.scandir(self._scratch)]
        while folders:
            for entry in os.scandir(folders.pop()):
                listing[entry.path] = entry.stat(follow_symlinks=False).st_ctime_ns
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
        return listing

    def _send(self, message: dict[str, Any], clock: Clock) -> None:
        self._in_step = False
        unsent = memoryview(json.dumps(message).encode() + b"\n")
        while unsent:
            self._wait(self._requests.fileno(), select.POLLOUT, clock)
            try:
                unsent = unsent[os.write(self._requests.fileno(), unsent) :]
            except BrokenPipeError:
                raise HarnessCrashError(f"The harness exited. {self._output.text()}") from None

    def _receive(self, clock: Clock, *kinds: str) -> ShimMessage:
        self._in_step = False
        while (end := self._unread.find(b"\n")) < 0:
            self._wait(self._answers.fileno(), select.POLLIN, clock)
            if not (chunk := os.read(self._answers.fileno(), 1 << 20)):
                raise HarnessCrashError(f"The harness exited. {self._output.text()}")
            self._unread += chunk
            if len(self._unread) > MAX_MESSAGE_BYTES:
                raise HarnessCrashError(f"The harness gave an answer of over {MAX_MESSAGE_BYTES:,} bytes.")
        line, self._unread = self._unread[:end], self._unread[end + 1 :]
        try:
            message = ShimMessage.model_validate_json(line)
        except ValidationError as error:
            raise HarnessCrashError(
                f"The harness gave an unreadable answer: {bytes(line[:200])!r}"
            ) from error
        if message.kind not in kinds:
            raise HarnessCrashError(message.error or f"The harness answered {message.kind!r} out of turn.")
        self._in_step = message.kind != "script"
        return message

    @staticmethod
    def _wait(descriptor: int, event: int, clock: Clock) -> None:
        watched = select.poll()
        watched.register(descriptor, event)
        while (left := clock()) > 0:
            if watched.poll(min(left, 3600) * 1000):
                return
        raise HarnessTimeoutError("The harness ran past its deadline.")
