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


class WorkingNotesTest(unittest.TestCase):
    def test_shows_the_latest_note_of_each_name(self):
        _, requests = play("NOTE code: 41\nWAIT", "NOTE code: 42\nWAIT", "WAIT")
        last = json.loads(requests[-1])[-1]["content"]
        self.assertIn({"type": "text", "text": "Your notes, newest first:\ncode: 42"}, last)
