"""Runs a loop on Anthropic's SDK in the episode's browser. Its steps are read from its model calls."""

from __future__ import annotations

from typing import Any

import anthropic
from harness_playwright import use_episode_browser
from harness_start import BaseHarness
from playwright.async_api import async_playwright
from playwright.sync_api import sync_playwright


class AnthropicHarness(BaseHarness):
    """Runs the user's loop, with Playwright pointed at the episode's browser."""

    current: AnthropicHarness | None = None

    def run(self, instruction: str, env: Any) -> str | None:
        self.connect(instruction, env)
        self.parts: dict[str, Any] = {}
        self.hard_coded_task: str | None = None
        AnthropicHarness.current = self
        use_episode_browser(self)
        return self.run_agent()

    def playwright_object(self, part: str) -> Any:
        """Return the `browser`, `context` or `page`, for code that takes one as an argument."""
        if "browser" not in self.parts:
            self.parts["browser"] = browser = sync_playwright().start().chromium.launch()
            self.parts["context"] = browser.new_context()
        if part not in self.parts:
            self.parts[part] = self.parts["context"].new_page()
        return self.parts[part]

    async def playwright_object_async(self, part: str) -> Any:
        if "browser" not in self.parts:
            self.parts["browser"] = browser = await (await async_playwright().start()).chromium.launch()
            self.parts["context"] = await browser.new_context()
        if part not in self.parts:
            self.parts[part] = await self.parts["context"].new_page()
        return self.parts[part]

    def insert_task(self, body: dict[str, Any]) -> dict[str, Any]:
        """Return the request with the episode's task in place of one that the script hard-codes."""
        messages = list(body["messages"])
        if not self.began:
            self.began = True
            if self.ignores_task(" ".join(_message_texts([body.get("system"), *messages]))):
                self.hard_coded_task = next(iter(_message_texts(messages[0])), None)
        if self.hard_coded_task is not None:
            messages[0] = _replace_text(messages[0], self.hard_coded_task, self.instruction)
        return {**body, "messages": messages}


def _message_texts(part: Any) -> list[str]:
    if isinstance(part, dict):
        return _message_texts(part.get("text") or part.get("content"))
    if isinstance(part, (list, tuple)):
        return [text for inner in part for text in _message_texts(inner)]
    return [part] if isinstance(part, str) else []


def _replace_text(part: Any, old: str, new: str) -> Any:
    if isinstance(part, dict):
        keys = [key for key in ("text", "content") if key in part]
        return {**part, **{key: _replace_text(part[key], old, new) for key in keys}}
    if isinstance(part, list):
        return [_replace_text(inner, old, new) for inner in part]
    return new if part == old else part


def _patch_client(client: Any) -> None:
    post = client.post

    def post_with_task(self: Any, *arguments: Any, **options: Any) -> Any:
        harness, body = AnthropicHarness.current, options.get("body")
        if harness and isinstance(body, dict) and body.get("messages"):
            options["body"] = harness.insert_task(body)
        return post(self, *arguments, **options)

    client.post = post_with_task


# Before the agent's code is imported, as a client that it builds there keeps the method it finds.
_patch_client(anthropic.Anthropic)
_patch_client(anthropic.AsyncAnthropic)
