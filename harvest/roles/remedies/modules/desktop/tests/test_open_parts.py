import unittest

from test_agent import FILE, TOOLS, play

OPEN = "pyautogui.doubleClick(50, 110)"


class OpenPartsTest(unittest.TestCase):
    def test_tries_another_option_while_a_value_is_unused(self):
        actions = play('Call a.png "b.png".', [("frame", FILE)] * 2, ['open "a', 'rename "a'])
        self.assertEqual(actions, [OPEN, "pyautogui.click(50, 110)\npyautogui.hotkey('f2')"])

    def test_finishes_once_every_value_is_used(self):
        actions = play('Open "a.png".', [("frame", FILE, TOOLS)] * 2, ['open "a'])
        self.assertEqual(actions, [OPEN, "DONE"])

    def test_deletes_nothing_on_a_further_try(self):
        actions = play('Call a.png "b.png".', [("frame", FILE)] * 2, ['open "a', 'delete "a'])
        self.assertEqual(actions, [OPEN, "DONE"])
