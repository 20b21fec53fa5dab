import unittest

from loop_warning import warning_of_loops

CLICK = "pyautogui.click(15, 15)"
BEFORE, AFTER = {"screenshot": b"before"}, {"screenshot": b"after"}


class ScriptedAgent:
    """Stands in for the agent, so that no model is needed."""

    def __init__(self, *actions):
        self.actions, self.instructions = iter(actions), []
        self.moves = []

    @warning_of_loops
    def predict(self, instruction, obs):
        self.instructions.append(instruction)
        return "", [next(self.actions)]

    def play(self, *observations):
        return [self.predict("Go on.", obs)[1][0] for obs in observations]


class LoopWarningTest(unittest.TestCase):
    def test_warns_after_a_repeat_on_the_same_screen(self):
        subject = ScriptedAgent(CLICK, CLICK, CLICK)
        subject.play(BEFORE, BEFORE, BEFORE)
        self.assertEqual(["already tried" in each for each in subject.instructions], [False, False, True])

    def test_does_not_warn_of_a_repeat_on_another_screen(self):
        subject = ScriptedAgent(CLICK, CLICK, CLICK)
        subject.play(BEFORE, AFTER, AFTER)
        self.assertEqual(subject.instructions, ["Go on."] * 3)
