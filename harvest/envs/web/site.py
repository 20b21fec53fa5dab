"""A running application with a browser that is logged in to it, and one task open there."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import StorageState

from gaft import ActionKind, parse_actions
from harvest.envs.web.acting import Actor
from harvest.envs.web.app import App
from harvest.envs.web.browser import Browser
from harvest.envs.web.checks import Checker, address, page_text
from harvest.envs.web.hosts import ADD_HOSTS, host_of
from harvest.envs.web.moves import NoSuchControlError, WebSolutionStep
from harvest.envs.web.observing import Observer
from harvest.envs.web.options import WebOptions
from harvest.envs.web.placeholders import filled
from harvest.envs.web.tabs import Tabs, in_frame
from harvest.envs.web.taskfile import WebTaskFile
from harvest.errors import InfrastructureError
from harvest.masking import Masker
from harvest.records import SharedBrowser, StepResult


class Site:
    """Raises InfrastructureError or Playwright's Error when the application or the browser fails."""

    def __init__(self, options: WebOptions, campaign: Path, secrets: Mapping[str, str]) -> None:
        self._options, self._campaign, self._secrets = options, campaign, secrets
        self._mask, self._app = Masker(secrets), App(options, campaign, secrets)
        self._browser: Browser | None = None
        self._storage: StorageState | None = None
        self._instruction, self._used = "", False
        self._files: dict[str, bytes] = {}
        self.blocked_hosts: set[str] = set()
        """Those from which a first page wanted scripts, styles or data."""

    def open(self) -> None:
        options = self._options
        self._app.open()
        self._browser = Browser([host_of(self._app.url), *options.hosts], options.viewport, self._secrets)
        self._browser.open()
        if options.reset:  # whoever used it last may have left anything
            self._app.require("reset", options.reset)
        if options.login:
            self._log_in()
        self._app.save_state()

    def close(self) -> None:
        if self._browser is not None:
            self._browser.close()
        self._app.close()

    def begin(self, task: WebTaskFile, row: Mapping[str, str]) -> StepResult:
        """Put the application back as it was, and open the task's first page."""
        assert self._browser is not None
        self._browser.end_episode()
        if self._used:
            self._app.reset()
        self._task, self._values, self._used = task, {**row, **self._app.values}, True
        if task.setup:
            self._app.require("The task's setup", task.setup, row)
        self._instruction = self._mask(filled(task.instruction, self._values))
        self._files = {
            filled(name, row): base64.b64decode(file.base64)
            if file.base64
            else filled(file.text or "", row).encode()
            for name, file in task.files.items()
        }
        self._answer: str | None = None
        self._gave_up = False
        self._open_first_page(self._browser.new_tabs(self._storage))
        if self._options.login and not self._is_logged_in():
            self._log_in()
            self._open_first_page(self._browser.new_tabs(self._storage))
        return self.look()

    def share(self, folder: Path) -> SharedBrowser:
        assert self._browser is not None
        hidden = (self._campaign, self._campaign / self._options.tasks)
        tabs, port = self._browser.shared_tabs(self._storage, folder, hidden)
        self._open_first_page(tabs)
        return SharedBrowser(port, self._files)

    def end_episode(self) -> None:
        if self._browser is not None:
            self._browser.end_episode()

    def step(self, source: str) -> StepResult:
        actions = parse_actions(source)
        refusal = self._actor.perform(actions)
        ending = (
            None
            if refusal
            else next((a for a in actions if a.kind in (ActionKind.done, ActionKind.fail)), None)
        )
        if ending is not None:
            self._answer, self._gave_up = ending.text or None, ending.kind is ActionKind.fail
        if len(actions) > (ending is not None):
            self._tabs.settle(self._options.pause_seconds)
        return replace(self.look(), done=ending is not None, refusal=refusal and self._mask(refusal))

    def follow(self, url: str | None) -> StepResult:
        """Observe after an agent has acted by itself, in the tab at `url` or else the one last used."""
        self._tabs.settle(self._options.pause_seconds)
        pages = self._tabs.context.pages
        if len(pages := [page for page in pages if page.url == url] or pages) > 1:
            pages = sorted(pages, key=lambda page: float(in_frame(page, "lastUsed")))
        if pages:
            self._tabs.bring_forward(pages[-1])
        return self.look()

    def look(self) -> StepResult:
        if self._tabs.failed_to_load:
            self._tabs.failed_to_load = False
            self._app.require_up()
        self._seen = seen = self._observer.observe(self._instruction)
        seen.extra["files"] = list(self._files)
        return StepResult(seen, feedback=self._mask(self._tabs.take_news()))

    def play(self, moves: Sequence[WebSolutionStep], values: Mapping[str, str] | None = None) -> str | None:
        """Make the moves, and return where and why they stop short, if they do."""
        for number, move in enumerate(moves, 1):
            try:
                refusal = self.step(move.as_action(self._seen.elements, values or self._values)).refusal
            except NoSuchControlError as error:
                refusal = str(error)
            if refusal:
                return f"step {number}: {refusal.rstrip('.')}"
        return None

    def complaint(self, answer: str | None = None, *, untouched: bool = False) -> str | None:
        """Why the task is not passed as things stand."""
        self._app.require_up()
        checker = Checker(
            self._options, self._app, self._tabs, self._values, self._mask, answer or self._answer, untouched
        )
        complaints = checker.complaints(self._task.check)
        if self._gave_up == self._task.feasible:
            return "it gave up" if self._gave_up else "the task cannot be done, and it did not say so"
        return self._mask(complaints[0]) if complaints else None

    def screenshot(self) -> bytes:
        return self._seen.screenshot

    def _use(self, tabs: Tabs) -> None:
        self._tabs, self._observer = tabs, Observer(tabs, self._secrets)
        self._actor = Actor(tabs, self._observer, self._files)

    def _open_first_page(self, tabs: Tabs) -> None:
        self._use(tabs)
        self._open(address(self._task.start, self._values))

    def _open(self, url: str) -> None:
        answer = self._tabs.page.goto(url, wait_until="domcontentloaded")
        if (
            answer is not None
            and answer.status >= 400
            and not (self._options.login and answer.status in (401, 403))
        ):
            raise InfrastructureError(
                f"{url} answers with HTTP {answer.status}. Correct url, or the task's start. A start "
                "counts from url as a link would, so end url with /, and do not begin start with one."
            )
        self._tabs.settle(self._options.pause_seconds)
        self.blocked_hosts |= (blocked := self._tabs.blocked_hosts)
        if blocked and not self.look().observation.elements:
            raise InfrastructureError(
                f"{url} is blank, and cannot reach {', '.join(sorted(blocked))}. {ADD_HOSTS}"
            )

    def _is_logged_in(self) -> bool:
        """A reset or a time limit may have ended the session."""
        if self._shows_log_in():
            return True
        self._open(self._app.url)  # not every page shows it
        if logged_in := self._shows_log_in():
            assert self._browser is not None
            self._open_first_page(self._browser.new_tabs(self._storage))
        return logged_in

    def _shows_log_in(self) -> bool:
        wanted = " ".join(str(self._options.logged_in).casefold().split())
        return wanted in page_text(self._tabs).casefold() or any(
            wanted in each.name.casefold() for each in self.look().observation.elements
        )

    def _log_in(self) -> None:
        assert self._browser is not None
        self._use(self._browser.new_tabs(None))
        self._open(self._app.url)
        if self._shows_log_in():
            raise InfrastructureError(
                f"The page shows {self._options.logged_in!r} before the log-in too. Correct logged_in."
            )
        values = self._app.secrets | self._app.values
        if stuck := self.play(self._options.login, values):
            raise InfrastructureError(f"The log-in stops at {stuck}. Correct login.")
        if not self._shows_log_in():
            said = self._mask(page_text(self._tabs)).strip()[:400]
            raise InfrastructureError(
                f"The log-in failed: the page does not show {self._options.logged_in!r}. Check the "
                f"password, login and logged_in. The page says: {said}"
            )
        self._storage = self._tabs.context.storage_state(indexed_db=True)
        self._browser.end_episode()
