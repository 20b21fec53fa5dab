"""One episode's tabs: which is in front, what happened in them, and when they have come to rest."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from playwright.sync_api import BrowserContext, CDPSession, Dialog, Download, Error, Frame, Page, Request

from harvest.envs.web.hosts import host_of

PAGE_SCRIPT = (Path(__file__).parent / "page.js").read_text(encoding="utf-8")
LOADING_SECONDS = 30.0
REQUEST_SECONDS = 5.0
"""An address that is still being asked for after so long is taken for a poll, and not waited for again."""
POPUP_SECONDS = 3.0
READING_TRIES = 4
Result = TypeVar("Result")
_ENDLESS = ("websocket", "eventsource", "media")
_NEEDED = ("script", "stylesheet", "xhr", "fetch")


def in_frame(frame: Frame | Page, call: str, argument: object = None) -> Any:
    """Call one of page.js's functions."""
    return frame.evaluate(PAGE_SCRIPT, [call, argument])


def _resource(request: Request) -> str:
    return request.url.partition("?")[0]


class Tabs:
    def __init__(self, context: BrowserContext) -> None:
        self.context = context
        self.downloads: list[Download] = []
        self.next_dialog: tuple[bool, str] = (True, "")
        """Whether to accept it, and the reply if it asks for text."""
        self.failed_to_load = False
        self._news: list[str] = []
        self.blocked_hosts: set[str] = set()
        """Those from which a page wanted scripts, styles or data."""
        self._requests: set[Request] = set()
        self._polls: set[str] = set()
        self._devtools: dict[Page, CDPSession] = {}
        self._order: list[Page] = []
        self._popup_due = self._settling_since = 0.0
        context.on("page", self._opened)
        context.on("dialog", self._answer)
        context.on("request", self._requested)
        context.on("requestfinished", self._ended)
        context.on("requestfailed", self._failed)
        for page in context.pages:
            self._opened(page)

    @property
    def page(self) -> Page:
        """The tab in front. When it closes, the one before it comes back."""
        self._order = [page for page in self._order if not page.is_closed()]
        return self._order[-1] if self._order else self.context.new_page()

    def bring_forward(self, page: Page) -> None:
        self._order = [*(other for other in self._order if other is not page), page]

    def devtools(self, page: Page) -> CDPSession:
        if page not in self._devtools:
            self._devtools[page] = session = self.context.new_cdp_session(page)
            session.on("Page.windowOpen", self._expect_popup)
            session.send("Page.enable")
        return self._devtools[page]

    def read(self, reading: Callable[[Page], Result]) -> Result:
        """Read the tab in front, and again if the page moves on by itself meanwhile."""
        for _ in range(READING_TRIES - 1):
            with contextlib.suppress(Error):
                return reading(self.page)
            self.settle()
        return reading(self.page)

    def take_news(self) -> str:
        """What has happened that the screen does not show."""
        news, self._news = self._news, []
        return " ".join(news)

    def settle(self, pause_seconds: float = 0) -> None:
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
                if in_frame(page, "settle") != "loading" and not self._busy and page is self.page:
                    return
                while self._busy and time.monotonic() < end:
                    self.page.wait_for_timeout(10)
        self._requests.clear()  # a page that never ends loading is waited for once

    @property
    def _busy(self) -> bool:
        now = time.monotonic()
        if now > self._settling_since + REQUEST_SECONDS:
            self._polls |= {_resource(each) for each in self._requests if not each.is_navigation_request()}
        waited_for = (
            each.is_navigation_request() or _resource(each) not in self._polls for each in self._requests
        )
        return self._popup_due > now or any(waited_for)

    def _opened(self, page: Page) -> None:
        self._popup_due = 0
        self.bring_forward(page)
        page.on("download", self._downloaded)
        page.on("close", self._left)

    def _left(self, page: Page) -> None:
        """The requests of a closed tab are never reported as ended."""
        self._requests.clear()

    def _expect_popup(self, _: object) -> None:
        self._popup_due = time.monotonic() + POPUP_SECONDS

    def _requested(self, request: Request) -> None:
        if request.resource_type not in _ENDLESS:
            self._requests.add(request)

    def _ended(self, request: Request) -> None:
        self._requests.discard(request)
        if request.is_navigation_request():
            self._popup_due = 0 if len(self._order) > 1 else self._popup_due

    def _failed(self, request: Request) -> None:
        self._ended(request)
        blocked = "ERR_NAME_NOT_RESOLVED" in (failure := request.failure or "")
        if blocked and request.resource_type in _NEEDED:
            self.blocked_hosts.add(host_of(request.url))
        if not request.is_navigation_request() or "ERR_ABORTED" in failure:
            return
        if blocked:
            self._news.append(f"The browser cannot reach {host_of(request.url)}.")
        else:
            self.failed_to_load = True
            self._news.append(f"The page did not load: {failure}.")

    def _downloaded(self, download: Download) -> None:
        self._popup_due = 0
        self.downloads.append(download)
        self._news.append(f'Downloaded "{download.suggested_filename}".')

    def _answer(self, dialog: Dialog) -> None:
        (accept, reply), self.next_dialog = self.next_dialog, (True, "")
        try:
            dialog.accept(reply or dialog.default_value) if accept else dialog.dismiss()
        except Error:  # an agent that drives the browser has answered it
            self._news.append(f'A dialog said "{dialog.message}".')
        else:
            self._news.append(
                f'A dialog said "{dialog.message}", and was {"accepted" if accept else "dismissed"}.'
            )
