import struct
import unittest

from screen_size import following_screen_size

CLICK = "pyautogui.click(15, 15)"


class ScriptedAgent:
    """Stands in for the agent, so that no model is needed."""

    def __init__(self, *actions):
        self.actions = iter(actions)
        self.first_screen_size = None

    @following_screen_size
    def predict(self, instruction, obs):
        return "", [next(self.actions)]

    def play(self, *observations):
        return [self.predict("Go on.", obs)[1][0] for obs in observations]


def screen(width, height):
    return {"screenshot": b"\x89PNG" + struct.pack(">12xII", width, height)}


class ScreenSizeTest(unittest.TestCase):
    def test_converts_coordinates_only_while_the_screen_has_another_size(self):
        sent = ScriptedAgent(CLICK, CLICK, CLICK).play(screen(100, 100), screen(200, 400), screen(100, 100))
        self.assertEqual(sent, [CLICK, "pyautogui.click(30, 60)", CLICK])
