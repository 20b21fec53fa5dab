"""Runs a loop on Anthropic's SDK in the episode's browser. Its steps are read from its model calls."""

from __future__ import annotations

from typing import Any

import anthropic
from harness_playwright import lend_browser
from harness_start import Episode
from playwright.async_api import async_playwright
from playwright.sync_api import sync_playwright


class Harness(Episode):
    current: Harness | None = None

    def run(self, instruction: str, env: Any) -> str | None:
        self.connect(instruction, env)
        self.parts: dict[str, Any] = {}
        self.written_task: str | None = None
        Harness.current = self
        lend_browser(self)
        return self.play()

    def opened(self, part: str) -> Any:
        """The `browser`, `context` or `page`, for code that is given one."""
        if "browser" not in self.parts:
            self.parts["browser"] = browser = sync_playwright().start().chromium.launch()
            self.parts["context"] = browser.new_context()
        if part not in self.parts:
            self.parts[part] = self.parts["context"].new_page()
        return self.parts[part]

    async def opened_async(self, part: str) -> Any:
        if "browser" not in self.parts:
            self.parts["browser"] = browser = await (await async_playwright().start()).chromium.launch()
            self.parts["context"] = await browser.new_context()
        if part not in self.parts:
            self.parts[part] = await self.parts["context"].new_page()
        return self.parts[part]

    def with_task(self, body: dict[str, Any]) -> dict[str, Any]:
        """A script whose task is written into its first message gets the episode's in its place."""
        messages = list(body["messages"])
        if not self.began:
            self.began = True
            if self.lacks_task(" ".join(_texts([body.get("system"), *messages]))):
                self.written_task = next(iter(_texts(messages[0])), None)
        if self.written_task is not None:
            messages[0] = _replaced(messages[0], self.written_task, self.instruction)
        return {**body, "messages": messages}


def _texts(part: Any) -> list[str]:
    if isinstance(part, dict):
        return _texts(part.get("text") or part.get("content"))
    if isinstance(part, (list, tuple)):
        return [text for inner in part for text in _texts(inner)]
    return [part] if isinstance(part, str) else []


def _replaced(part: Any, old: str, new: str) -> Any:
    if isinstance(part, dict):
        return {**part, **{key: _replaced(part[key], old, new) for key in ("text", "content") if key in part}}
    if isinstance(part, list):
        return [_replaced(inner, old, new) for inner in part]
    return new if part == old else part


def _watch(client: Any) -> None:
    post = client.post

    def post_with_task(self: Any, *arguments: Any, **options: Any) -> Any:
        if Harness.current and isinstance(body := options.get("body"), dict) and body.get("messages"):
            options["body"] = Harness.current.with_task(body)
        return post(self, *arguments, **options)

    client.post = post_with_task


# Before the agent's code is imported, as a client that it builds there keeps the method it finds.
_watch(anthropic.Anthropic)
_watch(anthropic.AsyncAnthropic)
