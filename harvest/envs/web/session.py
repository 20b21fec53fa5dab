"""Runs one worker's episodes on a web application: the log-in, the resets, the steps and the checks."""

import base64
import contextlib
import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from playwright.sync_api import BrowserContext, StorageState

from gaft import ActionKind, parse_actions
from harvest.config import SandboxSettings
from harvest.envs.browser import chromium
from harvest.envs.task_files import fill_placeholders
from harvest.envs.web.actions import ActionExecutor
from harvest.envs.web.app import WebApp, free_port
from harvest.envs.web.checks import CheckRunner, page_text, resolve_url
from harvest.envs.web.observation import PageObserver
from harvest.envs.web.options import WebOptions
from harvest.envs.web.tabs import Tabs, call_page_script
from harvest.envs.web.taskfile import RefusedActionError, WebSolutionStep, WebTaskFile
from harvest.errors import InfrastructureError
from harvest.process.janitor import remove_tree
from harvest.process.scratch import make_scratch
from harvest.records import Observation, SharedBrowser, StepResult
from harvest.sandbox import Sandbox, SandboxAccess

_START = (Path(__file__).parent / "start.js").read_text(encoding="utf-8")
_SYSTEM_FILES = (Path("/etc/chromium.d"), Path("/var/cache/fontconfig"))


class WebSession:
    """A running application and a browser that is logged in to it, with one task open at a time."""

    def __init__(self, options: WebOptions, campaign: Path, running: contextlib.ExitStack) -> None:
        """Start both, and log in. Closing `running` stops them."""
        self._options, self._app = options, WebApp(options, campaign, running)
        self.url, self.folder = self._app.url, self._app.folder
        self._mask, self._secrets = self._app.mask, options.secrets_by_placeholder()
        self._executable, self._settings = (
            Path(chromium.find_chromium()),
            chromium.context_settings(*options.viewport),
        )
        self._arguments = [
            *chromium.ARGUMENTS,
            *chromium.host_allowlist_flags([chromium.host_of(self._app.url), *options.hosts]),
        ]
        self._browser, self._episode = (
            chromium.launch_chromium(running, self._arguments),
            contextlib.ExitStack(),
        )
        running.callback(self.end_episode)
        self._storage: StorageState | None = None
        self._instruction, self._needs_reset = "", False
        self._files: dict[str, bytes] = {}
        self.blocked_hosts: set[str] = set()
        """The unlisted hosts from which a task's first page wanted scripts, styles or data."""
        if options.reset:  # whoever used it last may have left anything
            self._app.run_or_raise("reset", options.reset)
        if options.login:
            self._log_in()
        self._app.save_state()

    def start_task(self, task: WebTaskFile, row: Mapping[str, str]) -> Observation:
        """Put the application back as it was, and open the task's first page."""
        self.end_episode()
        if self._needs_reset:
            self._app.reset()
        self._task, self._values, self._needs_reset = task, {**row, **self._app.values}, True
        if task.setup:
            self._app.run_or_raise("The task's setup", task.setup, row)
        self._instruction = self._mask(fill_placeholders(task.instruction, self._values))
        self._files = {}
        for name, file in task.files.items():
            text = fill_placeholders(file.text or "", row).encode()
            self._files[fill_placeholders(name, row)] = base64.b64decode(file.base64) if file.base64 else text
        self._answer: str | None = None
        self._start_url, self._gave_up = resolve_url(task.start, self._values), False
        if task.setup_steps:
            self._open_logged_in(self._app.url)
            if stopped_at := self.run_steps(task.setup_steps):
                raise InfrastructureError(f"The task's setup_steps stop at {stopped_at}.")
            self._answer, self._gave_up = None, False
        return self._open_logged_in(self._start_url)

    def share_browser(self, folder: Path) -> SharedBrowser:
        """Restart the task in a browser with a DevTools port. That can read files, so it is sandboxed."""
        self.end_episode()
        self._episode.callback(remove_tree, scratch := make_scratch())
        (own := scratch / "browser").mkdir()
        hidden = (str(self._app.campaign), str(self._app.campaign / self._options.tasks))
        sandbox, port = Sandbox(SandboxSettings(hidden=hidden)), free_port()
        readable = (self._executable, self._executable.resolve().parent, *_SYSTEM_FILES)
        access = SandboxAccess(readable, (own, folder), network=True)
        command = shlex.join(sandbox.wrap([str(self._executable)], own, scratch, access))
        (launcher := scratch / "chromium").write_text(f'#!/bin/sh\nexec {command} "$@"\n', encoding="utf-8")
        launcher.chmod(0o700)
        context = self._browser.browser_type.launch_persistent_context(
            own / "profile",
            executable_path=launcher,
            args=[*self._arguments, f"--remote-debugging-port={port}"],
            env={**sandbox.variables(scratch)},
            downloads_path=own / "downloads",
            **self._settings,
        )
        if self._storage is not None:
            context.set_storage_state(self._storage)
        self._open_episode(self._start_url, context)
        return SharedBrowser(port, self._files)

    def end_episode(self) -> None:
        with contextlib.suppress(Exception):  # a crashed browser raises on closing
            self._episode.close()

    def step(self, source: str) -> StepResult:
        actions = parse_actions(source)
        refusal = self._executor.perform(actions)
        endings = (action for action in actions if action.kind in (ActionKind.done, ActionKind.fail))
        ending = None if refusal else next(endings, None)
        if ending is not None:
            self._answer, self._gave_up = ending.text or None, ending.kind is ActionKind.fail
        if len(actions) > (ending is not None):
            self._tabs.wait_until_idle(self._options.pause_seconds)
        return replace(self.observe(), done=ending is not None, refusal=refusal and self._mask(refusal))

    def observe_shared_tab(self, url: str | None) -> StepResult:
        """Observe after an agent has acted by itself, in the tab at `url` or else the one last used."""
        self._tabs.wait_until_idle(self._options.pause_seconds)
        pages = self._tabs.context.pages
        if len(pages := [page for page in pages if page.url == url] or pages) > 1:
            pages = sorted(pages, key=lambda page: float(call_page_script(page, "lastUsed")))
        if pages:
            self._tabs.activate(pages[-1])
        return self.observe()

    def observe(self) -> StepResult:
        if self._tabs.failed_to_load:
            self._tabs.failed_to_load = False
            self._app.require_running()
        self.observation = self._tabs.read_with_retries(partial(self._observer.observe, self._instruction))
        self.observation.extra["files"] = list(self._files)
        return StepResult(self.observation, feedback=self._mask(self._tabs.take_messages()))

    def run_steps(
        self,
        steps: Sequence[WebSolutionStep],
        values: dict[str, str] | None = None,
        after_each: Callable[[], None] = lambda: None,
    ) -> str | None:
        """Run the steps of a log-in or a solution, and return where and why they stop short, if they do."""
        for number, step in enumerate(steps, 1):
            try:
                action = step.as_action(self.observation.elements, values or self._values)
                refusal = self.step(action).refusal
            except RefusedActionError as error:
                refusal = str(error)
            if refusal:
                return f"step {number}: {refusal.rstrip('.')}"
            after_each()
        return None

    def failure_reason(self, answer: str | None = None, *, untouched: bool = False) -> str | None:
        """Return why the episode would score zero now, or None if it would pass."""
        self._app.require_running()
        checker = CheckRunner(self._app, self._tabs, self._values, answer or self._answer, untouched)
        failure_reasons = list(checker.failure_reasons(self._task.check))  # all, to notice a broken check
        if self._gave_up == self._task.feasible:
            return "it gave up" if self._gave_up else "the task cannot be done, and it did not say so"
        return self._mask(failure_reasons[0]) if failure_reasons else None

    def _open_logged_in(self, url: str) -> Observation:
        self._open_episode(url)
        if self._options.login and not self._shows_logged_in_text():
            self._open_url(self._app.url)  # not every page shows it
            if not self._shows_logged_in_text():  # a reset or a time limit has ended the log-in
                self._log_in()
            self._open_episode(url)
        return self.observe().observation

    def stage_holds(self, number: int) -> bool:
        checker = CheckRunner(self._app, self._tabs, self._values, self._answer)
        return not any(checker.failure_reasons([self._task.stage[number - 1]], "stage", number))

    def _open_episode(self, url: str, context: BrowserContext | None = None) -> None:
        """Open an address in `context`, or else in a new one that holds nothing but the log-in."""
        if context is None:
            self.end_episode()
            context = self._browser.new_context(storage_state=self._storage, **self._settings)
        self._episode.callback(context.close)
        context.add_init_script(f"({_START})({json.dumps(list(self._secrets.items()))})")
        self._tabs = Tabs(context)
        self._observer = PageObserver(self._tabs, self._secrets)
        self._executor = ActionExecutor(self._tabs, self._observer, self._files)
        self._open_url(url)

    def _open_url(self, url: str) -> None:
        answer = self._tabs.page.goto(url, wait_until="domcontentloaded")
        before_log_in = (401, 403) if self._options.login else ()
        if answer is not None and answer.status >= 400 and answer.status not in before_log_in:
            raise InfrastructureError(
                f"{url} answers with HTTP {answer.status}. Correct url, or the task's start. A start is "
                "relative to url, as a link is, so end url with /, and do not begin start with one."
            )
        self._tabs.wait_until_idle(self._options.pause_seconds)
        self.blocked_hosts |= (blocked := self._tabs.blocked_hosts)
        if blocked and not self.observe().observation.elements:
            hosts = ", ".join(sorted(blocked))
            raise InfrastructureError(f"{url} is blank, and cannot reach {hosts}. {chromium.ADD_HOSTS}")

    def _shows_logged_in_text(self) -> bool:
        wanted = " ".join(str(self._options.logged_in).casefold().split())
        return wanted in page_text(self._tabs).casefold() or any(
            wanted in each.name.casefold() for each in self.observe().observation.elements
        )

    def _log_in(self) -> None:
        self._storage = None
        wanted = self._options.logged_in
        self._open_episode(self._app.url)
        if self._shows_logged_in_text():
            raise InfrastructureError(f"The page shows {wanted!r} before the log-in too. Correct logged_in.")
        if stopped_at := self.run_steps(self._options.login, self._app.secrets | self._app.values):
            raise InfrastructureError(f"The log-in stops at {stopped_at}. Correct login.")
        if not self._shows_logged_in_text():
            text = self._mask(page_text(self._tabs)).strip()[:400]
            raise InfrastructureError(
                f"The log-in failed: the page does not show {wanted!r}. Check the "
                f"password, login and logged_in. The page says: {text}"
            )
        self._storage = self._tabs.context.storage_state(indexed_db=True)
        self.end_episode()
