"""Opens a clean browser for each episode of a web application."""

import contextlib
import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from playwright.sync_api import BrowserContext, StorageState

from harvest.config import SandboxSettings
from harvest.envs.browser.chromium import ARGUMENTS, context_settings, find_chromium, launch_chromium
from harvest.envs.web.app import free_port
from harvest.envs.web.hosts import host_allowlist_flags
from harvest.envs.web.tabs import Tabs
from harvest.process.janitor import remove_tree
from harvest.process.scratch import make_scratch
from harvest.sandbox import Sandbox, SandboxAccess

_START = (Path(__file__).parent / "start.js").read_text(encoding="utf-8")
_SYSTEM_FILES = (Path("/etc/chromium.d"), Path("/var/cache/fontconfig"))


class WebBrowser:
    """One worker's Chromium. Each episode gets a context of its own, or a whole browser if it is shared."""

    def __init__(self, viewport: tuple[int, int], secrets: Mapping[str, str]) -> None:
        self._executable, self._secrets = find_chromium(), secrets
        self._settings = context_settings(*viewport)
        self._running, self._episode = contextlib.ExitStack(), contextlib.ExitStack()

    def open(self, allowed_hosts: Sequence[str]) -> None:
        self._arguments = [*ARGUMENTS, *host_allowlist_flags(allowed_hosts)]
        self._browser = launch_chromium(self._running, self._arguments)

    def new_episode(self, storage: StorageState | None) -> Tabs:
        self.end_episode()
        return self._track_tabs(self._browser.new_context(storage_state=storage, **self._settings))

    def new_shared_episode(
        self, storage: StorageState | None, folder: Path, hidden: Sequence[Path]
    ) -> tuple[Tabs, int]:
        """Start a browser with a DevTools port. The port can read files, so the browser is sandboxed."""
        self.end_episode()
        self._episode.callback(remove_tree, scratch := make_scratch())
        (own := scratch / "browser").mkdir()
        sandbox, port = Sandbox(SandboxSettings(hidden=tuple(map(str, hidden)))), free_port()
        program = Path(self._executable)
        readable = (program, program.resolve().parent, *_SYSTEM_FILES)
        access = SandboxAccess(readable, (own, folder), network=True)
        launcher = scratch / "chromium"
        command = shlex.join(sandbox.wrap([self._executable], own, scratch, access))
        launcher.write_text(f'#!/bin/sh\nexec {command} "$@"\n', encoding="utf-8")
        launcher.chmod(0o700)
        context = self._browser.browser_type.launch_persistent_context(
            own / "profile",
            executable_path=launcher,
            args=[*self._arguments, f"--remote-debugging-port={port}"],
            env={**sandbox.variables(scratch)},
            downloads_path=own / "downloads",
            **self._settings,
        )
        if storage is not None:
            context.set_storage_state(storage)
        return self._track_tabs(context), port

    def end_episode(self) -> None:
        with contextlib.suppress(Exception):  # a crashed browser raises on closing
            self._episode.close()

    def close(self) -> None:
        self.end_episode()
        with contextlib.suppress(Exception):
            self._running.close()

    def _track_tabs(self, context: BrowserContext) -> Tabs:
        self._episode.callback(context.close)
        context.add_init_script(f"({_START})({json.dumps(list(self._secrets.items()))})")
        return Tabs(context)
