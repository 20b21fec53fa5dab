import unittest

from settle import settling

CLICK, OTHER = "pyautogui.click(15, 15)", "pyautogui.click(15, 55)"
BEFORE, AFTER = {"screenshot": b"before"}, {"screenshot": b"after"}


class ScriptedAgent:
    """Stands in for the agent, so that no model is needed."""

    def __init__(self, *actions):
        self.actions = iter(actions)
        self.acted_on = None

    @settling
    def predict(self, instruction, obs):
        return "", [next(self.actions)]

    def play(self, *observations):
        return [self.predict("Go on.", obs)[1][0] for obs in observations]


class SettleTest(unittest.TestCase):
    def test_waits_once_if_the_screen_has_not_changed(self):
        self.assertEqual(ScriptedAgent(CLICK, OTHER).play(BEFORE, BEFORE, BEFORE), [CLICK, "WAIT", OTHER])

    def test_goes_straight_on_if_it_has(self):
        self.assertEqual(ScriptedAgent(CLICK, OTHER).play(BEFORE, AFTER), [CLICK, OTHER])
