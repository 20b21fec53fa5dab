import unittest

from checked_arguments import checking_arguments

CLICK = "pyautogui.click(15, 15)"


class ScriptedAgent:
    """Stands in for the agent, so that no model is needed."""

    def __init__(self, *actions):
        self.actions, self.instructions = iter(actions), []

    @checking_arguments
    def predict(self, instruction, obs):
        self.instructions.append(instruction)
        return "", [next(self.actions)]

    def play(self, *observations):
        return [self.predict("Go on.", obs)[1][0] for obs in observations]


class CheckedArgumentsTest(unittest.TestCase):
    def test_repairs_a_key_combination(self):
        self.assertEqual(
            ScriptedAgent("pyautogui.press('Ctrl+S')").play({}), ["pyautogui.hotkey('ctrl', 's')"]
        )

    def test_asks_again_about_a_placeholder(self):
        subject = ScriptedAgent("pyautogui.write('{town}')", CLICK)
        self.assertEqual(subject.play({}), [CLICK])
        self.assertIn("in place of a value", subject.instructions[-1])
