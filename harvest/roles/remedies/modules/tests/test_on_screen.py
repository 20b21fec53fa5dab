import struct
import unittest

from on_screen import keeping_on_screen

CLICK = "pyautogui.click(15, 15)"


class ScriptedAgent:
    """Stands in for the agent, so that no model is needed."""

    def __init__(self, *actions):
        self.actions = iter(actions)

    @keeping_on_screen
    def predict(self, instruction, obs):
        return "", [next(self.actions)]

    def play(self, *observations):
        return [self.predict("Go on.", obs)[1][0] for obs in observations]


def screen(width, height):
    return {"screenshot": b"\x89PNG" + struct.pack(">12xII", width, height)}


class OnScreenTest(unittest.TestCase):
    def test_scales_fractions_and_moves_points_inside_the_edge(self):
        subject = ScriptedAgent("pyautogui.click(0.5, 0.25)", "pyautogui.moveTo(900, -4)")
        sent = subject.play(screen(200, 100), screen(200, 100))
        self.assertEqual(sent, ["pyautogui.click(100, 25)", "pyautogui.moveTo(199, 0)"])

    def test_leaves_a_point_on_the_screen_alone(self):
        self.assertEqual(ScriptedAgent(CLICK).play(screen(200, 100)), [CLICK])
