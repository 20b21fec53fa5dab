import json
import unittest
from unittest import mock

from test_agent import SCREEN

import agent


def play(*replies):
    """The actions of each step, and each request as text, with a model that gives these replies."""
    subject, script, requests = agent.Agent({"model": "openai:pixels"}), iter(replies), []

    def complete(messages, model):
        requests.append(json.dumps(messages))
        return next(script) if messages[0]["role"] == "system" else "The door is open."

    subject.reset()
    # Bytes after a PNG's end make each screen a new one.
    screens = [{"screenshot": SCREEN + bytes([step])} for step in range(len(replies))]
    with mock.patch.object(agent, "complete", complete):
        return [subject.predict("Go home.", obs)[1] for obs in screens], requests


class CompactionTest(unittest.TestCase):
    def test_replaces_old_steps_with_a_summary_and_keeps_the_task(self):
        _, requests = play(*(f"Reply {n}. {'Hm. ' * 900}\nWAIT" for n in range(1, 8)))
        self.assertNotIn("Reply 1.", requests[-1])
        for kept in ("Go home.", "The door is open.", "Reply 6."):
            self.assertIn(kept, requests[-1])

    def test_leaves_a_short_history_alone(self):
        _, requests = play(*(f"Reply {n}.\nWAIT" for n in range(1, 8)))
        self.assertIn("Reply 1.", requests[-1])
