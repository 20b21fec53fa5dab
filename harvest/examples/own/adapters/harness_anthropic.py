"""Runs a loop on Anthropic's SDK in the episode's browser. Its steps are read from its model calls."""

from __future__ import annotations

from functools import cached_property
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
        self.replaces_task = False
        Harness.current = self
        lend_browser(self)
        return self.play()

    @cached_property
    def page(self) -> Any:
        return sync_playwright().start().chromium.launch().new_page()

    async def async_page(self) -> Any:
        if "page" not in vars(self):
            browser = await (await async_playwright().start()).chromium.launch()
            vars(self)["page"] = await browser.new_page()
        return self.page

    def with_task(self, body: dict[str, Any]) -> dict[str, Any]:
        """A script whose task is written into its first message gets the episode's in its place."""
        messages = list(body["messages"])
        if not self.began:
            words = " ".join(_texts([body.get("system"), *messages])).split()
            self.began, self.replaces_task = True, " ".join(self.instruction.split()) not in " ".join(words)
            self.written_task = next(iter(_texts(messages[0])), "")
        if self.replaces_task:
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
