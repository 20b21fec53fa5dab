import unittest

from replace_text import replacing_text

CLICK = "pyautogui.click(15, 15)"


class ScriptedAgent:
    """Stands in for the agent, so that no model is needed."""

    def __init__(self, *actions):
        self.actions = iter(actions)
        self.typed_at = set()

    @replacing_text
    def predict(self, instruction, obs):
        return "", [next(self.actions)]

    def play(self, *observations):
        return [self.predict("Go on.", obs)[1][0] for obs in observations]


class ReplaceTextTest(unittest.TestCase):
    def test_selects_the_text_only_on_the_second_visit_to_a_field(self):
        typing = f"{CLICK}; pyautogui.write('a')"
        replacing = f"{CLICK}; pyautogui.hotkey('ctrl', 'a'); pyautogui.write('a')"
        self.assertEqual(ScriptedAgent(typing, typing).play({}, {}), [typing, replacing])
