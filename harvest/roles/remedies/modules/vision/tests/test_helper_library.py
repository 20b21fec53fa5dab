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


class HelperLibraryTest(unittest.TestCase):
    def test_explains_a_helper_and_expands_its_call(self):
        actions, requests = play("```\nhelpers.fill(20, 50, 'Bo')\n```")
        self.assertIn("helpers.fill(x, y, text)", requests[0])
        self.assertEqual(
            actions, [["pyautogui.click(20, 50)\npyautogui.hotkey('ctrl', 'a')\npyautogui.write('Bo')"]]
        )
