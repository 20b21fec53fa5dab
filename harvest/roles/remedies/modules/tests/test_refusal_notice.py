import unittest

from refusal_notice import noticing_refusals

CLICK, OTHER = "pyautogui.click(15, 15)", "pyautogui.click(15, 55)"


class ScriptedAgent:
    """Stands in for the agent, so that no model is needed."""

    def __init__(self, *actions):
        self.actions, self.instructions = iter(actions), []
        self.last_sent = []

    @noticing_refusals
    def predict(self, instruction, obs):
        self.instructions.append(instruction)
        return "", [next(self.actions)]

    def play(self, *observations):
        return [self.predict("Go on.", obs)[1][0] for obs in observations]


class RefusalNoticeTest(unittest.TestCase):
    def test_gives_the_reason_and_asks_again_about_the_same_action(self):
        subject = ScriptedAgent(CLICK, CLICK, OTHER)
        self.assertEqual(subject.play({"error": None}, {"error": "It is disabled."}), [CLICK, OTHER])
        self.assertEqual(["It is disabled." in each for each in subject.instructions], [False, True, True])
