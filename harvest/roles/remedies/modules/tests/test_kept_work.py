import unittest

from kept_work import keeping_work

CLICK = "pyautogui.click(15, 15)"
UNDO = "pyautogui.hotkey('ctrl', 'z')"
BEFORE, AFTER = {"screenshot": b"before"}, {"screenshot": b"after"}


class ScriptedAgent:
    """Stands in for the agent, so that no model is needed."""

    def __init__(self, *actions):
        self.actions, self.instructions = iter(actions), []
        self.work_done = []

    @keeping_work
    def predict(self, instruction, obs):
        self.instructions.append(instruction)
        return "", [next(self.actions)]

    def play(self, *observations):
        return [self.predict("Go on.", obs)[1][0] for obs in observations]


class KeptWorkTest(unittest.TestCase):
    def test_asks_again_before_an_undo(self):
        subject = ScriptedAgent(CLICK, UNDO, "DONE")
        self.assertEqual(subject.play(BEFORE, AFTER), [CLICK, "DONE"])
        self.assertIn("undo your last change", subject.instructions[-1])

    def test_sends_it_if_the_model_insists(self):
        self.assertEqual(ScriptedAgent(CLICK, UNDO, UNDO).play(BEFORE, AFTER), [CLICK, UNDO])
