"""One episode's tabs: which is in front, what happened in them, and when they have come to rest."""

import contextlib
import time
from pathlib import Path
from typing import Any

from playwright.sync_api import BrowserContext, CDPSession, Dialog, Download, Error, Frame, Page, Request

from harvest.envs.web.hosts import host_of

PAGE_SCRIPT = (Path(__file__).parent / "page.js").read_text(encoding="utf-8")
LOADING_SECONDS = 30.0
REQUEST_SECONDS = 5.0
"""A request that is open for longer is taken for a long poll, and not waited for."""
POPUP_SECONDS = 3.0
_ENDLESS = ("websocket", "eventsource", "media")


def in_frame(frame: Frame | Page, call: str, argument: object = None) -> Any:
    """Call one of page.js's functions."""
    return frame.evaluate(PAGE_SCRIPT, [call, argument])


class Tabs:
    def __init__(self, context: BrowserContext) -> None:
        self.context = context
        self.downloads: list[Download] = []
        self.next_dialog: tuple[bool, str] = (True, "")
        """Whether to accept it, and the reply if it asks for text."""
        self.failed_to_load = False
        self._news: list[str] = []
        self._requests: dict[Request, float] = {}
        self._devtools: dict[Page, CDPSession] = {}
        self._order: list[Page] = []
        self._popup_due = 0.0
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

    def take_news(self) -> str:
        """What has happened that the screen does not show."""
        news, self._news = self._news, []
        return " ".join(news)

    def settle(self, pause_seconds: float = 0) -> None:
        """Wait until pages have loaded, requests have ended and animations have run."""
        end = time.monotonic() + LOADING_SECONDS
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

    @property
    def _busy(self) -> bool:
        now = time.monotonic()
        return self._popup_due > now or any(due > now for due in self._requests.values())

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
            seconds = LOADING_SECONDS if request.is_navigation_request() else REQUEST_SECONDS
            self._requests[request] = time.monotonic() + seconds

    def _ended(self, request: Request) -> None:
        self._requests.pop(request, None)
        if request.is_navigation_request():
            self._popup_due = 0 if len(self._order) > 1 else self._popup_due

    def _failed(self, request: Request) -> None:
        self._ended(request)
        if not request.is_navigation_request() or "ERR_ABORTED" in (failure := request.failure or ""):
            return
        if "ERR_NAME_NOT_RESOLVED" in failure:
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
