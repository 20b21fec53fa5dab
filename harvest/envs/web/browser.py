"""Chromium for one worker. Each episode gets a context of its own, or a whole browser if it is shared."""

import contextlib
import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from playwright.sync_api import BrowserContext, StorageState, sync_playwright

from harvest.config import SandboxSettings
from harvest.envs.browser.chromium import ARGUMENTS, find_chromium
from harvest.envs.web.app import free_port
from harvest.envs.web.hosts import chromium_arguments
from harvest.envs.web.tabs import Tabs
from harvest.process.janitor import remove_tree
from harvest.process.scratch import make_scratch
from harvest.sandbox import Sandbox, SandboxAccess

_START = (Path(__file__).parent / "start.js").read_text(encoding="utf-8")
_SYSTEM_FILES = (Path("/etc/chromium.d"), Path("/var/cache/fontconfig"))


class Browser:
    def __init__(self, hosts: Sequence[str], viewport: tuple[int, int], secrets: Mapping[str, str]) -> None:
        self._executable, self._secrets = find_chromium(), secrets
        self._arguments = [*ARGUMENTS, *chromium_arguments(hosts)]
        size = dict(zip(("width", "height"), viewport, strict=True))
        self._settings: dict[str, Any] = {"viewport": size, "locale": "en-US", "timezone_id": "UTC"}
        self._running, self._episode = contextlib.ExitStack(), contextlib.ExitStack()

    def open(self) -> None:
        self._chromium = self._running.enter_context(sync_playwright()).chromium
        self._browser = self._chromium.launch(executable_path=self._executable, args=self._arguments)
        self._running.callback(self._browser.close)

    def new_tabs(self, storage: StorageState | None) -> Tabs:
        self.end_episode()
        return self._tabs_in(self._browser.new_context(storage_state=storage, **self._settings))

    def shared_tabs(
        self, storage: StorageState | None, folder: Path, hidden: Sequence[Path]
    ) -> tuple[Tabs, int]:
        """Start a browser with a DevTools port. The port can read files, so the browser is sandboxed."""
        self.end_episode()
        self._episode.callback(remove_tree, scratch := make_scratch())
        (own := scratch / "browser").mkdir()
        sandbox, port = Sandbox(SandboxSettings(hidden=tuple(map(str, hidden)))), free_port()
        program = Path(self._executable)
        access = SandboxAccess(
            (program, program.resolve().parent, *_SYSTEM_FILES), (own, folder), network=True
        )
        launcher = scratch / "chromium"
        command = shlex.join(sandbox.wrap([self._executable], own, scratch, access))
        launcher.write_text(f'#!/bin/sh\nexec {command} "$@"\n', encoding="utf-8")
        launcher.chmod(0o700)
        context = self._chromium.launch_persistent_context(
            own / "profile",
            executable_path=launcher,
            args=[*self._arguments, f"--remote-debugging-port={port}"],
            env={**sandbox.variables(scratch)},
            downloads_path=own / "downloads",
            **self._settings,
        )
        if storage is not None:
            context.set_storage_state(storage)
        return self._tabs_in(context), port

    def end_episode(self) -> None:
        with contextlib.suppress(Exception):  # a crashed browser cannot be closed politely
            self._episode.close()

    def close(self) -> None:
        self.end_episode()
        with contextlib.suppress(Exception):
            self._running.close()

    def _tabs_in(self, context: BrowserContext) -> Tabs:
        self._episode.callback(context.close)
        context.add_init_script(f"({_START})({json.dumps(list(self._secrets.items()))})")
        return Tabs(context)
