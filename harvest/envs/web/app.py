"""One worker's copy of the application: started, reset between episodes, and stopped."""

import contextlib
import fcntl
import http.client
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from harvest.config import STATE_FOLDER
from harvest.config.paths import anchor
from harvest.envs.web.app_files import copy_app, copy_path
from harvest.envs.web.options import WebOptions
from harvest.envs.web.placeholders import filled
from harvest.errors import InfrastructureError
from harvest.masking import Masker
from harvest.process import OutputTail, kill_process_group
from harvest.process.janitor import remove_tree
from harvest.process.scratch import kill_group_on_exit, make_scratch

COMMAND_SECONDS = 300
STOPPING_SECONDS = 5
_SQLITE_SUFFIXES = ("", "-wal", "-shm", "-journal")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class App:
    """Raises InfrastructureError whenever the application or one of its commands fails."""

    def __init__(self, options: WebOptions, campaign: Path, secrets: Mapping[str, str] | None = None) -> None:
        self._options, self._campaign = options, campaign.absolute()
        self._mask = Masker(secrets)
        self.secrets = {placeholder.strip("{}"): value for placeholder, value in (secrets or {}).items()}
        """By name."""
        self._held, self._running = contextlib.ExitStack(), contextlib.ExitStack()
        self._process: subprocess.Popen[bytes] | None = None
        self.folder, self.url = self._campaign, ""
        self.values: dict[str, str] = {}
        """For the built-in placeholders."""

    def open(self) -> None:
        options, self._scratch = self._options, make_scratch()
        self._held.callback(remove_tree, self._scratch)
        self.url = filled(self._claim_url(), {"port": str(free_port())})
        parts = urlsplit(self.url)
        self._address = (str(parts.hostname), parts.port or (443 if parts.scheme == "https" else 80))
        self.values = {"url": self.url, "port": str(self._address[1])}
        self.values |= {"python": sys.executable, "campaign": str(self._campaign)}
        if options.app is not None:
            self.folder = self._scratch / "app"
            copy_app(Path(anchor(options.app, self._campaign)), self.folder, self._campaign)
        if options.prepare:
            self.require("prepare", options.prepare)
        self._start()

    def save_state(self) -> None:
        """Keep what `reset` puts back. Called after the log-in, so that its session is part of it."""
        if missing := [name for name in self._options.state if not (self.folder / name).exists()]:
            raise InfrastructureError(
                f"state names {missing[0]}, which is not in app. Correct it, or make it in prepare."
            )
        for name in self._options.state:
            if not (self.folder / name).resolve().is_relative_to(self.folder.resolve()):
                raise InfrastructureError(f"state names {name}, which a link leads out of the copy. Move it.")
        with self._stopped_if(self._restarts or self._holds_state_open()):
            for index, path in enumerate(self._state()):
                copy_path(path, self._scratch / f"saved-{index}")

    def reset(self) -> None:
        with self._stopped_if(self._restarts or self._holds_state_open()):
            for index, path in enumerate(self._state()):
                if os.path.lexists(path):  # moved first, as a server may still be removing files in it
                    path.rename((old := make_scratch()) / "old")
                    remove_tree(old)
                copy_path(self._scratch / f"saved-{index}", path)
        if self._options.reset:
            self.require("reset", self._options.reset)

    def require_up(self) -> None:
        if not self._listens():
            said = f" Its last output: {self._said()}" if self._process else ""
            raise InfrastructureError(f"The application at {self.url} has stopped answering.{said}")

    def run(
        self, command: str, values: Mapping[str, str] | None = None, given: str = ""
    ) -> subprocess.CompletedProcess[str]:
        """Run one of the user's commands, with `given` as its input."""
        line, pipe = (
            filled(command, {**self.secrets, **(values or {}), **self.values}, shlex.quote),
            subprocess.PIPE,
        )
        process = subprocess.Popen(
            line, shell=True, cwd=self.folder, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
        with process, kill_group_on_exit(process.pid):
            try:
                streams = process.communicate(given.encode(errors="replace"), COMMAND_SECONDS)
            except subprocess.TimeoutExpired:
                kill_process_group(process)
                raise InfrastructureError(f"`{command}` took over {COMMAND_SECONDS} seconds.") from None
        output, error = (self._mask(stream.decode(errors="replace").strip()) for stream in streams)
        return subprocess.CompletedProcess(line, process.returncode, output, error)

    def require(
        self, name: str, command: str, values: Mapping[str, str] | None = None, given: str = ""
    ) -> str:
        """Run a command that must succeed, and return its output. `name` is the key that gave it."""
        if (done := self.run(command, values, given)).returncode:
            said = (done.stderr or done.stdout)[-1000:]
            raise InfrastructureError(
                f"{name} ended with exit status {done.returncode}: {said or 'no output'}"
            )
        return done.stdout

    def close(self) -> None:
        self._running.close()
        self._held.close()

    @property
    def _restarts(self) -> bool:
        """With no word on where its data lies, all of it is put back, memory included."""
        return self._options.start is not None and not self._options.state and self._options.reset is None

    def _state(self) -> list[Path]:
        if self._restarts:
            return [self.folder] if self._options.app else []
        names = (name.rstrip("/") for name in self._options.state)
        return [self.folder / f"{name}{suffix}" for name in names for suffix in _SQLITE_SUFFIXES]

    def _claim_url(self) -> str:
        """An application that cannot be copied is held by one worker at a time."""
        if self._options.max_workers is None:
            return self._options.urls[0]
        (locks := self._campaign / STATE_FOLDER / "live").mkdir(parents=True, exist_ok=True)
        for number, url in enumerate(self._options.urls):
            lock = (locks / f"app-{number}.lock").open("w")
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.close()
            else:
                self._held.enter_context(lock)
                return url
        raise InfrastructureError("Every address in url is in use. Wait for the other command, or list more.")

    def _start(self) -> None:
        command, seconds = self._options.start, self._options.start_seconds
        if command is None:
            if (trouble := self._trouble()) is not None:
                raise InfrastructureError(f"{self.url} {trouble}. Start the application, or correct url.")
            return
        if self._listens():
            raise InfrastructureError(f"Something already answers at {self.url}. Stop it, or use {{port}}.")
        self._process = process = subprocess.Popen(
            filled(command, self.secrets | self.values, shlex.quote),
            shell=True,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert process.stdout is not None
        self._output, end = OutputTail(process.stdout), time.monotonic() + seconds
        self._running.enter_context(self._serving(process))
        while (trouble := self._trouble()) is not None:
            if process.poll() or time.monotonic() > end:
                why = f"after start_seconds, {seconds:g}, {self.url} {trouble}"
                why = f"it ended with exit status {process.returncode}" if process.returncode else why
                said = self._said() or "none"
                raise InfrastructureError(f"The application did not start: {why}. Its output: {said}")
            time.sleep(0.05)

    @contextlib.contextmanager
    def _serving(self, process: subprocess.Popen[bytes]) -> Iterator[None]:
        """Stop the server on leaving, which also happens if Python exits without `close`."""
        with kill_group_on_exit(process.pid):
            try:
                yield
            finally:
                self._process = None
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
                end = time.monotonic() + STOPPING_SECONDS
                while self._listens() and time.monotonic() < end:
                    time.sleep(0.02)
                kill_process_group(process, STOPPING_SECONDS)

    @contextlib.contextmanager
    def _stopped_if(self, wanted: bool) -> Iterator[None]:
        if wanted:
            self._running.close()
        yield
        if wanted:
            self._start()

    def _said(self) -> str:
        return self._mask(self._output.text())[-1500:]

    def _holds_state_open(self) -> bool:
        """A server that keeps a file open would go on using it after it is replaced."""
        session, state = self._process and self._process.pid, [path.resolve() for path in self._state()]
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):  # it may end, or close a file, while we look
                if os.getsid(int(process.name)) == session:
                    files = (Path(os.path.realpath(link)) for link in (process / "fd").iterdir())
                    if any(file.is_relative_to(path) for file in files for path in state):
                        return True
        return False

    def _listens(self) -> bool:
        try:
            socket.create_connection(self._address, 10).close()
        except OSError:
            return False
        return True

    def _trouble(self) -> str | None:
        """Why the application is not ready, if it is not. Redirects may lead anywhere, so none is taken."""
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.HTTPHandler())
        opener.add_handler(urllib.request.HTTPSHandler())
        try:
            with opener.open(self.url, timeout=self._options.start_seconds) as answer:
                return f"answers with HTTP {answer.status}" if answer.status >= 500 else None
        except (OSError, http.client.HTTPException) as error:
            return f"does not answer ({getattr(error, 'reason', error)})"
