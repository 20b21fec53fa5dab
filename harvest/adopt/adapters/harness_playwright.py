"""Makes Playwright give the episode's browser and page to code that asks for new ones."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from harness_start import BaseHarness
from playwright import async_api, sync_api


def use_episode_browser(episode: BaseHarness) -> None:
    """Patch Playwright so that any launch connects to the episode's browser, which cannot be closed."""
    for api in (sync_api, async_api):
        _PlaywrightPatch(episode, api).install()


class _PlaywrightPatch:
    """Replacements for the methods of Playwright's sync or async API. Each may return an awaitable."""

    def __init__(self, episode: BaseHarness, api: Any) -> None:
        self.episode, self.api = episode, api
        self.connect, self.goto = api.BrowserType.connect_over_cdp, api.Page.goto
        self.open_page, self.close_page = api.BrowserContext.new_page, api.Page.close
        self.viewport = episode.viewport
        self.first_page: Any = None
        """The task's own page, once it has been handed out."""

    def install(self) -> None:
        api = self.api
        for owner, name, replacement in (
            (api.BrowserType, "launch", self.launch),
            (api.BrowserType, "connect", self.launch),
            (api.BrowserType, "connect_over_cdp", self.launch),
            (api.BrowserType, "launch_persistent_context", self.launch_context),
            (api.Browser, "new_context", self.new_context),
            (api.Browser, "new_page", self.new_page_in_browser),
            (api.BrowserContext, "new_page", self.new_page),
            (api.Browser, "close", self.skip_close),
            (api.BrowserContext, "close", self.skip_close),
            (api.Page, "close", self.close),
            (api.Page, "goto", self.goto_or_stay),
        ):
            setattr(owner, name, _as_unbound_method(replacement))

    def launch(self, kind: Any, *_: Any, **__: Any) -> Any:
        return self.connect(kind, self.episode.address)

    def launch_context(self, kind: Any, *_: Any, **options: Any) -> Any:
        def with_page_sized(context: Any) -> Any:  # such code takes `pages[0]`, and asks for no new one
            return self.chain(context.pages[0].set_viewport_size(self.viewport), lambda _: context)

        context = self.chain(self.launch(kind), lambda browser: self.new_context(browser, **options))
        return self.chain(context, with_page_sized)

    def new_context(self, browser: Any, viewport: Any = None, **_: Any) -> Any:
        # An agent that names a size has also told it to its model.
        self.viewport = viewport or self.viewport
        return self.as_api_result(browser.contexts[0])

    def new_page_in_browser(self, browser: Any, **options: Any) -> Any:
        return self.chain(self.new_context(browser, **options), self.new_page)

    def new_page(self, context: Any) -> Any:
        if self.first_page is None:
            self.first_page = context.pages[0]
            page = self.as_api_result(self.first_page)
        else:
            page = self.open_page(context)
        return self.chain(page, lambda new: self.chain(new.set_viewport_size(self.viewport), lambda _: new))

    def skip_close(self, *_: Any, **__: Any) -> Any:
        return self.as_api_result(None)

    def close(self, page: Any, **options: Any) -> Any:
        """Close a page, unless it is the last: the task's checks look at that."""
        return self.close_page(page, **options) if len(page.context.pages) > 1 else self.skip_close()

    def goto_or_stay(self, page: Any, url: str, **options: Any) -> Any:
        """Open the address, or the task's page if it is another site's and no turn has been taken."""
        home = not self.episode.began and self.episode.is_other_site(url)
        return self.goto(page, self.episode.url if home else url, **options)

    def as_api_result(self, value: Any) -> Any:
        """Return the value, as an awaitable if this is the async API."""
        return _await_if_needed(value) if self.api is async_api else value

    def chain(self, result: Any, following: Callable[[Any], Any]) -> Any:
        """Pass a result to `following`, awaiting it first if this is the async API."""

        async def chained() -> Any:
            return await _await_if_needed(following(await result))

        return chained() if self.api is async_api else following(result)


async def _await_if_needed(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _as_unbound_method(bound: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a bound method so that, once set on a class, it gets that class's instance too."""

    def method(instance: Any, *arguments: Any, **options: Any) -> Any:
        return bound(instance, *arguments, **options)

    return method
