import json
import unittest
from dataclasses import asdict
from unittest import mock

import agent
from request import split_request
from screen import Element

TREE = """<desktop xmlns:s="state" xmlns:c="component"><application>
<{tag} name="Notes" s:active="true" c:screencoord="(0, 0)" c:size="(400, 300)">
<menu-bar><menu name="Tools" c:screencoord="(0, 0)"/></menu-bar></{tag}></application></desktop>"""
TOOLS = Element("menuitem", "Tools", 0, 0, 40, 20)
COUNT = Element("menuitem", "Count Words...", 0, 20, 100, 20)
FILE = Element("item", "a.png", 0, 100, 100, 20)
FIELD = Element("textbox", "Title", 10, 50, 100, 20)


def play(instruction, screens, favourites):
    """Return the actions on each screen, with a model that finds only its favourites relevant."""

    def rerank(query, documents):
        return [0.0 if any(each in text for each in favourites) else -10.0 for text in documents]

    env = mock.Mock()
    menus = json.dumps([["Tools", "Count Words..."]])
    env.controller.run_python_script.return_value = {"status": "success", "output": menus}
    subject = agent.Agent(env)
    subject.reset()
    actions = []
    with mock.patch.object(agent, "rerank", rerank):
        for number, (tag, *elements) in enumerate(screens):
            obs = {"screenshot": bytes([number]), "accessibility_tree": TREE.format(tag=tag)}
            actions += subject.predict(instruction, obs | {"elements": list(map(asdict, elements))})[1]
    return actions


class AgentTest(unittest.TestCase):
    def test_opens_a_menu_chooses_its_command_and_finishes(self):
        screens = [("frame", TOOLS), ("frame", TOOLS, COUNT), ("frame", TOOLS)]
        actions = play("Count the words.", screens, ["Count Words"])
        self.assertEqual(actions, ["pyautogui.click(20, 10)", "pyautogui.click(50, 30)", "DONE"])

    def test_fills_in_a_dialog_once_and_accepts_it(self):
        screens = [("frame", FILE), ("dialog", FIELD), ("dialog", FIELD)]
        opening, typing, accepting = play('Call a.png "it\'s me".', screens, ["right-click", "type"])
        self.assertEqual(opening, "pyautogui.rightClick(50, 110)")
        self.assertIn('pyautogui.write("it\'s me")', typing)
        self.assertEqual(accepting, "pyautogui.hotkey('enter')")

    def test_gives_up_when_nothing_is_relevant(self):
        self.assertEqual(play("Order a pizza.", [("frame", TOOLS, FILE)], []), ["FAIL"])

    def test_splits_a_request_but_no_quoted_value(self):
        parts = split_request('It is late. Write "Stop. Wait, and see" in a.txt, then print it.')
        self.assertEqual(parts, ["It is late", 'Write "Stop. Wait, and see" in a.txt', "print it."])
