import unittest

from second_look import looking_twice

CLICK = "pyautogui.click(15, 15)"


class ScriptedAgent:
    """Stands in for the agent, so that no model is needed."""

    def __init__(self, *actions):
        self.actions, self.instructions = iter(actions), []
        self.wished_to_finish = 0

    @looking_twice
    def predict(self, instruction, obs):
        self.instructions.append(instruction)
        return "", [next(self.actions)]

    def play(self, *observations):
        return [self.predict("Go on.", obs)[1][0] for obs in observations]


class SecondLookTest(unittest.TestCase):
    def test_turns_only_the_first_done_into_a_wait_and_asks_for_a_check(self):
        subject = ScriptedAgent(CLICK, "DONE", "DONE")
        self.assertEqual(subject.play({}, {}, {}), [CLICK, "WAIT", "DONE"])
        self.assertEqual(["about to stop" in each for each in subject.instructions], [False, False, True])
