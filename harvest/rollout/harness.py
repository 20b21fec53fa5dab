"""A harness as a worker sees it: a child process behind the shim, which may crash or hang at any time."""

import base64
import contextlib
import json
import os
import shutil
import socket
import socketserver
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, FiniteFloat

from harvest.process import JsonLinesProcess, SecondsLeft, countdown
from harvest.process.janitor import remove_tree
from harvest.process.scratch import make_scratch
from harvest.records import StepResult, to_valid_utf8
from harvest.rollout.gateway.client import GatewayClient
from harvest.sandbox import Sandbox, SandboxAccess
from harvest_core.records import FrozenModel
from harvest_core.threads import start_thread
from ledger.records import RolloutStatus

SHIM = Path(__file__).with_name("shim.py")
MAX_MESSAGE_BYTES = 16_000_000
STARTING_SECONDS = 300.0
ENDING_SECONDS = 5.0

RequestKind = Literal["prediction", "script", "connect", "calling", "performed", "finished"]


class HarnessCrashError(Exception):
    """The harness raised, exited, broke the protocol or ran past its deadline."""

    def __init__(self, message: str, status: RolloutStatus = "crashed") -> None:
        super().__init__(message)
        self.status = status


# A model's reply may end in half an emoji, which pydantic's own JSON parser refuses.
ValidText = Annotated[str, AfterValidator(to_valid_utf8)]


class ShimMessage(FrozenModel):
    """One message from the shim. shim.py describes each kind."""

    kind: Literal["imported", "ready", "failed", "ended"] | RequestKind
    reusable: bool = False
    response: ValidText = ""
    actions: tuple[ValidText, ...] = ()
    language: ValidText = ""
    script: ValidText = ""
    error: ValidText = ""
    records_steps: bool = False
    same_turn: bool = False
    point: tuple[FiniteFloat, FiniteFloat] | None = None
    url: ValidText | None = None
    waited: FiniteFloat = 0


def observation_message(result: StepResult) -> dict[str, Any]:
    """Return the message that shows the harness the screen after a step."""
    seen = result.observation
    obs = seen.extra | {
        "instruction": seen.instruction,
        "screenshot": base64.b64encode(seen.screenshot).decode(),
        # Ids go beside the elements, since a harness may unpack each element into a class of its own.
        "elements": [{k: v for k, v in vars(element).items() if k != "id"} for element in seen.elements],
        "element_ids": [element.id for element in seen.elements],
        "accessibility_tree": seen.accessibility_tree,
        "url": seen.url,
        "error": result.refusal,
        "feedback": result.feedback,
    }
    return {"kind": "predict", "obs": obs}


class HarnessProcess:
    """A sandboxed harness that plays episodes in turn, each from a clean state. It restarts as needed."""

    def __init__(self, folder: Path, entry: str, gateway: GatewayClient, sandbox: Sandbox) -> None:
        self.folder, self._entry, self.gateway, self._sandbox = folder, entry, gateway, sandbox
        self._process: JsonLinesProcess | None = None
        self._reusable = False
        self._last_kind: str | None = None
        """Of the shim's last message. None while one is awaited, as the harness may then be anywhere."""
        self._forwarder: _PortForwarder | None = None

    def begin_episode(
        self, seed: str, backbone: dict[str, Any], max_steps: int = 1, *, skip_waits: bool = False
    ) -> float:
        """Start the process if need be, have it build and reset the agent, and return how long that slept."""
        seconds_left = countdown(STARTING_SECONDS)
        if self._process is None:
            self._start()
            self._reusable = self._send_and_receive(None, seconds_left, "imported").reusable
            try:
                self._clean_files = self._file_change_times()
            except OSError:  # it is still changing its files
                self._reusable = False
        self._home = Path(tempfile.mkdtemp(dir=self.homes_folder))
        message = {"seed": seed, "model": backbone, "home": str(self._home), "max_steps": max_steps}
        return self._send_and_receive(message | {"skip_waits": skip_waits}, seconds_left, "ready").waited

    def next_request(self, reply: dict[str, Any], seconds_left: SecondsLeft) -> ShimMessage:
        """Send the reply to the harness's last request, and wait for its next."""
        return self._send_and_receive(reply, seconds_left, *get_args(RequestKind))

    def forward_port(self, port: int) -> str:
        """Return a socket's path that leads from the sandbox to a loopback port, until the episode ends."""
        self._forwarder = _PortForwarder(path := self.homes_folder / "port", port)
        return str(path)

    def end_episode(self) -> None:
        """Finish the episode. The process is kept only if nothing of the episode can remain in it."""
        if self._forwarder is not None:
            self._forwarder.close()
            self._forwarder = None
        if self._process is not None and self._last_kind not in (None, "script") and self._reusable:
            # A fork that raised ends by itself.
            end = None if self._last_kind == "failed" else {"kind": "end"}
            with contextlib.suppress(HarnessCrashError, OSError):
                ended = self._send_and_receive(end, countdown(ENDING_SECONDS), "ended")
                remove_tree(self._home)
                if ended.reusable and self._file_change_times() == self._clean_files:
                    return
        self.close()

    def close(self) -> None:
        process, self._process, self._reusable = self._process, None, False
        if process is not None:
            process.close(grace_seconds=2)
            remove_tree(self._scratch)

    def _start(self) -> None:
        self._scratch = make_scratch()
        self.homes_folder = self._scratch / "home"
        """The folder that holds the episode's home. It has the same path inside the sandbox."""
        copy = Path(shutil.copytree(self.folder, self._scratch / "harness", symlinks=True))
        sandbox, gateway = self._sandbox, self.gateway.address.socket
        access = SandboxAccess(readable=(SHIM, Path(gateway)) if gateway else (SHIM,), writable=(copy,))
        shim = [sandbox.python, str(SHIM), self._entry, gateway, "confined" if sandbox.confined else "open"]
        keys = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), self.gateway.key)
        command = sandbox.wrap(shim, copy, self._scratch, access)
        # The order of a set must not differ between a run and its replay.
        variables = sandbox.variables(self._scratch) | keys | {"PYTHONHASHSEED": "0"}
        self._process = JsonLinesProcess(command, copy, variables)

    def _file_change_times(self) -> dict[str, int]:
        """Return the time of the last change to each file and folder that the harness can write to."""
        times, folders = {}, [entry.path for entry in os.scandir(self._scratch)]
        while folders:
            for entry in os.scandir(folders.pop()):
                times[entry.path] = entry.stat(follow_symlinks=False).st_ctime_ns
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
        return times

    def _send_and_receive(
        self, message: dict[str, Any] | None, seconds_left: SecondsLeft, *expected_kinds: str
    ) -> ShimMessage:
        """Send a message, if there is one, and return the shim's next. Raises HarnessCrashError."""
        assert self._process is not None
        self._last_kind = None
        try:
            if message is not None:
                self._process.send(json.dumps(message), seconds_left)
            line = self._process.receive(seconds_left, MAX_MESSAGE_BYTES)
            answer = ShimMessage.model_validate(json.loads(line))
        except EOFError:
            raise HarnessCrashError(f"The harness exited. {self._process.stderr.text()}") from None
        except TimeoutError:
            raise HarnessCrashError("The harness ran past its deadline.", "timed_out") from None
        except (ValueError, RecursionError) as error:
            raise HarnessCrashError(f"The harness gave an unreadable answer: {line[:200]!r}") from error
        except BufferError:
            problem = f"The harness gave an answer of over {MAX_MESSAGE_BYTES:,} bytes."
            raise HarnessCrashError(problem) from None
        if answer.kind in (*expected_kinds, "failed"):
            self._last_kind = answer.kind
        if answer.kind not in expected_kinds:
            raise HarnessCrashError(answer.error or f"The harness answered {answer.kind!r} out of turn.")
        return answer


class _PortForwarder(socketserver.ThreadingUnixStreamServer):
    """Lets a harness with no network reach a loopback port, by copying bytes through a Unix socket."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, path: Path, port: int) -> None:
        self._path, self._port = path, port
        super().__init__(str(path), socketserver.BaseRequestHandler)
        start_thread(self.serve_forever, 0.05)

    def finish_request(self, request: Any, client_address: Any) -> None:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as target:
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            upload = start_thread(_copy_until_closed, request, target, socket.SHUT_WR)
            _copy_until_closed(target, request, socket.SHUT_RDWR)
            upload.join()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        self._path.unlink(missing_ok=True)


def _copy_until_closed(source: socket.socket, target: socket.socket, shutdown_mode: int) -> None:
    with contextlib.suppress(OSError):
        while chunk := source.recv(65536):
            target.sendall(chunk)
    with contextlib.suppress(OSError):
        target.shutdown(shutdown_mode)
