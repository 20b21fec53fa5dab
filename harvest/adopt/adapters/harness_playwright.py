"""Makes Playwright give the episode's browser and page to code that asks for new ones."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from harness_start import Episode
from playwright import async_api, sync_api


def lend_browser(episode: Episode) -> None:
    """From now on, any launch connects to the episode's browser, which nothing can close."""
    for api in (sync_api, async_api):
        _Loan(episode, api).begin()


class _Loan:
    """Each method serves both of Playwright's interfaces, so it passes on what may be an awaitable."""

    def __init__(self, episode: Episode, api: Any) -> None:
        self.episode, self.api = episode, api
        self.connect, self.goto = api.BrowserType.connect_over_cdp, api.Page.goto
        self.open_page, self.close_page = api.BrowserContext.new_page, api.Page.close
        self.viewport = episode.viewport
        self.first: Any = None
        """The task's own page, once it has been handed out."""

    def begin(self) -> None:
        api = self.api
        for owner, name, replacement in (
            (api.BrowserType, "launch", self.launch),
            (api.BrowserType, "connect", self.launch),
            (api.BrowserType, "connect_over_cdp", self.launch),
            (api.BrowserType, "launch_persistent_context", self.launch_context),
            (api.Browser, "new_context", self.context),
            (api.Browser, "new_page", self.page_in_context),
            (api.BrowserContext, "new_page", self.page),
            (api.Browser, "close", self.keep),
            (api.BrowserContext, "close", self.keep),
            (api.Page, "close", self.close),
            (api.Page, "goto", self.go),
        ):
            setattr(owner, name, _method(replacement))

    def launch(self, kind: Any, *_: Any, **__: Any) -> Any:
        return self.connect(kind, self.episode.address)

    def launch_context(self, kind: Any, *_: Any, **options: Any) -> Any:
        def with_page_sized(context: Any) -> Any:  # such code takes `pages[0]`, and asks for no new one
            return self.then(context.pages[0].set_viewport_size(self.viewport), lambda _: context)

        context = self.then(self.launch(kind), lambda browser: self.context(browser, **options))
        return self.then(context, with_page_sized)

    def context(self, browser: Any, viewport: Any = None, **_: Any) -> Any:
        # An agent that names a size has also told it to its model.
        self.viewport = viewport or self.viewport
        return self.ready(browser.contexts[0])

    def page_in_context(self, browser: Any, **options: Any) -> Any:
        return self.then(self.context(browser, **options), self.page)

    def page(self, context: Any) -> Any:
        if self.first is None:
            self.first = context.pages[0]
            page = self.ready(self.first)
        else:
            page = self.open_page(context)
        return self.then(page, lambda new: self.then(new.set_viewport_size(self.viewport), lambda _: new))

    def keep(self, *_: Any, **__: Any) -> Any:
        return self.ready(None)

    def close(self, page: Any, **options: Any) -> Any:
        """The last page stays, since the task's checks look at it."""
        return self.close_page(page, **options) if len(page.context.pages) > 1 else self.keep()

    def go(self, page: Any, url: str, **options: Any) -> Any:
        """A home page that the code opens before its first turn gives way to the task's."""
        home = not self.episode.began and self.episode.is_elsewhere(url)
        return self.goto(page, self.episode.url if home else url, **options)

    def ready(self, value: Any) -> Any:
        return _settled(value) if self.api is async_api else value

    def then(self, result: Any, following: Callable[[Any], Any]) -> Any:
        async def chained() -> Any:
            return await _settled(following(await result))

        return chained() if self.api is async_api else following(result)


async def _settled(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _method(bound: Callable[..., Any]) -> Callable[..., Any]:
    """A bound method, set on a class, would not be given that class's instance."""

    def method(instance: Any, *arguments: Any, **options: Any) -> Any:
        return bound(instance, *arguments, **options)

    return method
