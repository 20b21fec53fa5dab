import unittest

from as_said import acting_as_said

CLICK, OTHER = "pyautogui.click(15, 15)", "pyautogui.click(15, 55)"
FORM = {"elements": [{"role": "button", "name": "Save", "x": 10, "y": 50, "width": 10, "height": 10}]}


class ScriptedAgent:
    """Stands in for the agent, so that no model is needed."""

    def __init__(self, *actions, words=""):
        self.actions = iter(actions)
        self.words = words

    @acting_as_said
    def predict(self, instruction, obs):
        return self.words, [next(self.actions)]

    def play(self, *observations):
        return [self.predict("Go on.", obs)[1][0] for obs in observations]


class AsSaidTest(unittest.TestCase):
    def test_moves_a_click_onto_the_control_that_the_words_name(self):
        self.assertEqual(ScriptedAgent(CLICK, words='I click "Save".').play(FORM), [OTHER])

    def test_leaves_a_click_alone_if_the_words_name_two(self):
        self.assertEqual(ScriptedAgent(CLICK, words='Click "Open", then click "Save".').play(FORM), [CLICK])

    def test_types_the_text_that_the_words_give(self):
        sent = ScriptedAgent("pyautogui.write('Ro')", words='I type "Rome".').play(FORM)
        self.assertEqual(sent, ["pyautogui.write('Rome')"])
