"""Tracks the browser's tabs during an episode."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from playwright.sync_api import BrowserContext, CDPSession, Dialog, Download, Error, Frame, Page, Request

from harvest.envs.browser.chromium import host_of

PAGE_SCRIPT = (Path(__file__).parent / "page.js").read_text(encoding="utf-8")
LOADING_SECONDS = 30.0
REQUEST_SECONDS = 5.0
"""A request that takes longer is assumed to be a long poll, and its address is not waited for again."""
POPUP_SECONDS = 3.0
READING_TRIES = 4
Result = TypeVar("Result")
_ENDLESS = ("websocket", "eventsource", "media")
_NEEDED = ("script", "stylesheet", "xhr", "fetch")


def call_page_script(frame: Frame | Page, call: str, argument: object = None) -> Any:
    return frame.evaluate(PAGE_SCRIPT, [call, argument])


class Tabs:
    """One episode's tabs: which is active, their dialogs and downloads, and whether they are loading."""

    def __init__(self, context: BrowserContext) -> None:
        self.context = context
        self.downloads: list[Download] = []
        self.next_dialog: tuple[bool, str] = (True, "")
        """Whether to accept the next dialog, and the reply if it asks for text."""
        self.failed_to_load = False
        self._messages: list[str] = []
        self.blocked_hosts: set[str] = set()
        """The unlisted hosts from which a page wanted scripts, styles or data."""
        self._requests: set[Request] = set()
        self._polls: set[str] = set()
        self._devtools: dict[Page, CDPSession] = {}
        self._order: list[Page] = []
        self._popup_due = self._settling_since = 0.0
        context.on("page", self._on_page_opened)
        context.on("dialog", self._on_dialog)
        context.on("request", self._on_request)
        context.on("requestfinished", self._on_request_ended)
        context.on("requestfailed", self._on_request_failed)
        for page in context.pages:
            self._on_page_opened(page)

    @property
    def page(self) -> Page:
        """The active tab. When it closes, the one before it becomes active."""
        self._order = [page for page in self._order if not page.is_closed()]
        return self._order[-1] if self._order else self.context.new_page()

    def activate(self, page: Page) -> None:
        self._order = [*(other for other in self._order if other is not page), page]

    def devtools(self, page: Page) -> CDPSession:
        if page not in self._devtools:
            self._devtools[page] = session = self.context.new_cdp_session(page)
            session.on("Page.windowOpen", self._on_window_open)
            session.send("Page.enable")
        return self._devtools[page]

    def read_with_retries(self, read_page: Callable[[Page], Result]) -> Result:
        """Apply a function to the active tab, and again if the page navigates meanwhile."""
        for _ in range(READING_TRIES - 1):
            with contextlib.suppress(Error):
                return read_page(self.page)
            self.wait_until_idle()
        return read_page(self.page)

    def take_messages(self) -> str:
        """Return, once, what has happened that the screen does not show, such as a download."""
        messages, self._messages = self._messages, []
        return " ".join(messages)

    def wait_until_idle(self, pause_seconds: float = 0) -> None:
        """Wait until pages have loaded, requests have ended and animations have run."""
        self._settling_since = time.monotonic()
        end = self._settling_since + LOADING_SECONDS
        while time.monotonic() < end:
            page = self.page
            # An error here means that the page went away, which is what is waited for.
            with contextlib.suppress(Error):
                if pause_seconds:
                    page.wait_for_timeout(1000 * pause_seconds)
                pause_seconds = 0
                loaded = call_page_script(page, "settle") != "loading"
                if loaded and not self._is_loading and page is self.page:
                    return
                while self._is_loading and time.monotonic() < end:
                    self.page.wait_for_timeout(10)
        self._requests.clear()  # a page that never ends loading is waited for once

    @property
    def _is_loading(self) -> bool:
        now = time.monotonic()
        fetching = {each.url.partition("?")[0] for each in self._requests if not each.is_navigation_request()}
        if now > self._settling_since + REQUEST_SECONDS:
            self._polls |= fetching
        navigating = any(each.is_navigation_request() for each in self._requests)
        return self._popup_due > now or navigating or not fetching <= self._polls

    def _on_page_opened(self, page: Page) -> None:
        self._popup_due = 0
        self.activate(page)
        page.on("download", self._on_download)
        page.on("close", lambda _: self._requests.clear())  # those of a closed tab never end

    def _on_window_open(self, _: object) -> None:
        self._popup_due = time.monotonic() + POPUP_SECONDS

    def _on_request(self, request: Request) -> None:
        if request.resource_type not in _ENDLESS:
            self._requests.add(request)

    def _on_request_ended(self, request: Request) -> None:
        self._requests.discard(request)
        if request.is_navigation_request() and len(self._order) > 1:
            self._popup_due = 0

    def _on_request_failed(self, request: Request) -> None:
        self._on_request_ended(request)
        blocked = "ERR_NAME_NOT_RESOLVED" in (failure := request.failure or "")
        if blocked and request.resource_type in _NEEDED:
            self.blocked_hosts.add(host_of(request.url))
        if not request.is_navigation_request() or "ERR_ABORTED" in failure:
            return
        if blocked:
            self._messages.append(f"The browser cannot reach {host_of(request.url)}.")
        else:
            self.failed_to_load = True
            self._messages.append(f"The page did not load: {failure}.")

    def _on_download(self, download: Download) -> None:
        self._popup_due = 0
        self.downloads.append(download)
        self._messages.append(f'Downloaded "{download.suggested_filename}".')

    def _on_dialog(self, dialog: Dialog) -> None:
        (accept, reply), self.next_dialog = self.next_dialog, (True, "")
        outcome = ", and was accepted" if accept else ", and was dismissed"
        try:
            dialog.accept(reply or dialog.default_value) if accept else dialog.dismiss()
        except Error:  # an agent that drives the browser has answered it
            outcome = ""
        self._messages.append(f'A dialog said "{dialog.message}"{outcome}.')
