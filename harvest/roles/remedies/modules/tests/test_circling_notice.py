import asyncio
import unittest
from types import SimpleNamespace
from unittest import mock

from circling_notice import NOTICE, noticing_circles


class ScriptedAgent:
    """Stands in for browser-use's Agent. It clicks the same element on each of the given pages."""

    def __init__(self, *urls):
        self.urls, self.history = urls, SimpleNamespace(history=[])

    async def run(self, on_step_end):
        memories = []
        for url in self.urls:
            step, click = mock.Mock(), mock.Mock()
            click.model_dump.return_value = {"click": {"index": 1}}
            step.model_output.action, step.state.url, step.state.interacted_element = [click], url, [None]
            result = SimpleNamespace(long_term_memory="Clicked.")
            self.history.history.append(step)
            self.state = SimpleNamespace(last_result=[result])
            await on_step_end(self)
            memories.append(result.long_term_memory)
        return memories


class CirclingNoticeTest(unittest.TestCase):
    def test_notes_only_a_repeat_on_the_same_page(self):
        memories = asyncio.run(noticing_circles(ScriptedAgent)("/a", "/b", "/a").run())
        self.assertEqual(memories, ["Clicked.", "Clicked.", f"Clicked.\n{NOTICE}"])
