"""Copies, starts, resets and stops one worker's copy of a web application."""

import contextlib
import fcntl
import hashlib
import http.client
import os
import shlex
import shutil
import signal
import socket
import sys
import time
import urllib.request
from collections.abc import Iterator, Mapping
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, CompletedProcess, Popen, TimeoutExpired
from urllib.parse import urlsplit

from harvest.config import STATE_FOLDER
from harvest.config.types import anchor
from harvest.envs.task_files import fill_placeholders
from harvest.envs.web.options import WebOptions
from harvest.errors import InfrastructureError, InputError
from harvest.masking import Masker
from harvest.process import OutputTail, kill_process_group
from harvest.process.janitor import remove_tree
from harvest.process.scratch import kill_group_on_exit, make_scratch
from harvest_core.files import decode

COMMAND_SECONDS = 300
STOPPING_SECONDS = 5
_SQLITE_SUFFIXES = ("", "-wal", "-shm", "-journal")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class WebApp:
    """A running web application. Raises InfrastructureError whenever it or one of its commands fails."""

    def __init__(self, options: WebOptions, campaign: Path, running: contextlib.ExitStack) -> None:
        """Copy and start the application. Closing `running` stops and removes it."""
        self.options, self.campaign = options, campaign.absolute()
        self.secrets, self.mask = options.secret_values(), Masker(options.secrets_by_placeholder())
        self._process: Popen[bytes] | None = None
        # If the settings say nothing of where data is kept, a reset restores everything.
        self._resets_by_restart = options.start is not None and not options.state and options.reset is None
        self._scratch = make_scratch()
        running.callback(remove_tree, self._scratch)
        self.url = fill_placeholders(self._claim_url(running), {"port": str(free_port())})
        self._server = running.enter_context(contextlib.ExitStack())
        parts = urlsplit(self.url)
        self._address = (str(parts.hostname), parts.port or (443 if parts.scheme == "https" else 80))
        self.values = {"url": self.url, "port": str(self._address[1])}
        self.values |= {"python": sys.executable, "campaign": str(self.campaign)}
        """The value of each built-in placeholder."""
        self.folder = self._scratch / "app" if options.app else self.campaign
        if options.app:
            _copy_app(Path(anchor(options.app, self.campaign)), self.folder, self.campaign)
        if options.prepare:
            self.run_or_raise("prepare", options.prepare)
        self._start_server()

    def save_state(self) -> None:
        """Save the files that `reset` restores. Call it after the log-in, so that they hold its session."""
        for name in self.options.state:
            if not (path := self.folder / name).exists():
                fix = "Correct it, or make it in prepare."
                raise InfrastructureError(f"state names {name}, which app lacks. {fix}")
            if not path.resolve().is_relative_to(self.folder.resolve()):
                raise InfrastructureError(f"state names {name}, which is a link out of the copy. Move it.")
        with self._stopped_while_copying():
            for index, path in enumerate(self._state_paths()):
                _copy_path(path, self._scratch / f"saved-{index}")

    def reset(self) -> None:
        with self._stopped_while_copying():
            for index, path in enumerate(self._state_paths()):
                if os.path.lexists(path):  # moved first, as a server may still be removing files in it
                    path.rename((old := make_scratch()) / "old")
                    remove_tree(old)
                _copy_path(self._scratch / f"saved-{index}", path)
        if self.options.reset:
            self.run_or_raise("reset", self.options.reset)

    def require_running(self) -> None:
        if not self._is_listening():
            output = f" Its last output: {self._server_output()}" if self._process else ""
            raise InfrastructureError(f"The application at {self.url} has stopped answering.{output}")

    def run_command(self, command: str, values: Mapping[str, str], stdin: str) -> CompletedProcess[str]:
        """Run a shell command from the settings or a task file, with its placeholders filled in."""
        process = self._start_shell(command, values, PIPE, PIPE)
        with process, kill_group_on_exit(process.pid):
            try:
                streams = process.communicate(stdin.encode(errors="replace"), COMMAND_SECONDS)
            except TimeoutExpired:
                kill_process_group(process)
                raise InfrastructureError(f"`{command}` took over {COMMAND_SECONDS} seconds.") from None
        output, error = (self.mask(decode(stream, "replace").strip()) for stream in streams)
        return CompletedProcess(command, process.returncode, output, error)

    def run_or_raise(
        self, name: str, command: str, values: Mapping[str, str] | None = None, stdin: str = ""
    ) -> str:
        """Run a command that must succeed, and return its output. An error calls it by `name`."""
        if (done := self.run_command(command, values or {}, stdin)).returncode:
            output = (done.stderr or done.stdout)[-1000:] or "no output"
            raise InfrastructureError(f"{name} ended with exit status {done.returncode}: {output}")
        return done.stdout

    def _state_paths(self) -> list[Path]:
        if self._resets_by_restart:
            return [self.folder] if self.options.app else []
        names = (name.rstrip("/") for name in self.options.state)
        return [self.folder / f"{name}{suffix}" for name in names for suffix in _SQLITE_SUFFIXES]

    def _claim_url(self, running: contextlib.ExitStack) -> str:
        """Return an address for this worker. One that workers could share is locked for it."""
        if self.options.max_workers is None:
            return self.options.urls[0]
        (locks := self.campaign / STATE_FOLDER / "live").mkdir(parents=True, exist_ok=True)
        for number, url in enumerate(self.options.urls):
            lock = running.enter_context((locks / f"app-{number}.lock").open("w"))
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return url
        raise InfrastructureError("Every address in url is in use. Wait for the other command, or list more.")

    def _start_shell(self, command: str, values: Mapping[str, str], stdin: int, stderr: int) -> Popen[bytes]:
        line = fill_placeholders(command, {**self.secrets, **values, **self.values}, shlex.quote)
        return Popen(
            line, shell=True, cwd=self.folder, stdin=stdin, stdout=PIPE, stderr=stderr, start_new_session=True
        )

    def _start_server(self) -> None:
        command, seconds = self.options.start, self.options.start_seconds
        if command is None:
            if (problem := self._why_not_ready()) is not None:
                raise InfrastructureError(f"{self.url} {problem}. Start the application, or correct url.")
            return
        if self._is_listening():
            raise InfrastructureError(f"Something already answers at {self.url}. Stop it, or use {{port}}.")
        self._process = process = self._start_shell(command, {}, DEVNULL, STDOUT)
        assert process.stdout is not None
        self._output, end = OutputTail(process.stdout), time.monotonic() + seconds
        self._server.enter_context(self._stop_server_on_exit(process))
        while (problem := self._why_not_ready()) is not None:
            if process.poll() or time.monotonic() > end:
                why = f"after start_seconds, {seconds:g}, {self.url} {problem}"
                why = f"it ended with exit status {process.returncode}" if process.returncode else why
                output = self._server_output() or "none"
                raise InfrastructureError(f"The application did not start: {why}. Its output: {output}")
            time.sleep(0.05)

    @contextlib.contextmanager
    def _stop_server_on_exit(self, process: Popen[bytes]) -> Iterator[None]:
        """Stop the server on leaving, which also happens if Python exits without closing."""
        with kill_group_on_exit(process.pid):
            try:
                yield
            finally:
                self._process = None
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
                end = time.monotonic() + STOPPING_SECONDS
                while self._is_listening() and time.monotonic() < end:
                    time.sleep(0.02)
                kill_process_group(process, STOPPING_SECONDS)

    @contextlib.contextmanager
    def _stopped_while_copying(self) -> Iterator[None]:
        """Stop the server for the block, if it would otherwise go on using the old state."""
        if must_restart := self._resets_by_restart or self._holds_state_open():
            self._server.close()
        yield
        if must_restart:
            self._start_server()

    def _server_output(self) -> str:
        return self.mask(self._output.text())[-1500:]

    def _holds_state_open(self) -> bool:
        """Return whether the server has a state file open, and so would miss its replacement."""
        session, state = self._process and self._process.pid, [path.resolve() for path in self._state_paths()]
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):  # it may end, or close a file, while we look
                if os.getsid(int(process.name)) == session:
                    files = (Path(os.path.realpath(link)) for link in (process / "fd").iterdir())
                    if any(file.is_relative_to(path) for file in files for path in state):
                        return True
        return False

    def _is_listening(self) -> bool:
        with contextlib.suppress(OSError), socket.create_connection(self._address, 10):
            return True
        return False

    def _why_not_ready(self) -> str | None:
        """Return why the application is not ready, if so. No redirect is followed: it may lead anywhere."""
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.HTTPHandler())
        opener.add_handler(urllib.request.HTTPSHandler())
        try:
            with opener.open(self.url, timeout=self.options.start_seconds) as answer:
                return f"answers with HTTP {answer.status}" if answer.status >= 500 else None
        except (OSError, http.client.HTTPException) as error:
            return f"does not answer ({getattr(error, 'reason', error)})"


def app_digest(source: Path, campaign: Path) -> str:
    """Return a hash of the files that each worker gets, other than logs and libraries."""
    total = hashlib.sha256()
    for path in _walk_app(source, campaign):
        if path.is_file() and path.suffix != ".log":
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").digest()
            total.update(os.fsencode(path.relative_to(source)) + content)
    return total.hexdigest()[:12]


def _walk_app(source: Path, campaign: Path) -> Iterator[Path]:
    """Yield files and folders, parents first, following links. Library folders are not entered."""
    if not source.is_dir():
        raise InputError(f"There is no folder {source}. Correct [environment.options] app.")
    if source.resolve() == campaign.resolve():
        raise InputError("[environment.options] app is the campaign's folder. Give the application its own.")
    for path in sorted(source.iterdir()):
        # A link to a folder on the way here would never end.
        circular = path.is_symlink() and any(
            step.resolve().is_relative_to(os.path.realpath(path)) for step in (source, *source.parents)
        )
        left_out = path.name in (".git", "__pycache__") or os.path.realpath(path) == str(campaign.resolve())
        if not (left_out or circular):
            yield path
            if path.is_dir() and not _is_library_folder(path):
                yield from _walk_app(path, campaign)


def _is_library_folder(folder: Path) -> bool:
    return folder.name == "node_modules" or (folder / "pyvenv.cfg").exists()


def _copy_app(source: Path, target: Path, campaign: Path) -> None:
    target.mkdir()
    for path in _walk_app(source, campaign):
        copy = target / path.relative_to(source)
        if path.is_file():
            shutil.copy(path, copy)
        elif path.is_dir() and _is_library_folder(path):
            copy.symlink_to(path.resolve())
        elif path.is_dir():
            copy.mkdir()


def _copy_path(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True)
    elif source.exists():
        shutil.copy2(source, target)
