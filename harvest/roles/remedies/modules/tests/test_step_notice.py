import unittest
from unittest import mock

from step_notice import NOTICE, with_step_notice


class ScriptedAgent:
    @with_step_notice
    def run(self, instruction, env):
        env.observe()
        return [env.step(action)["error"] for action in ("next", "back", "next")]


class StepNoticeTest(unittest.TestCase):
    def test_reports_only_a_repeat_on_the_same_screen(self):
        env = mock.Mock()
        env.observe.return_value = env.step.return_value = {"screenshot": b"same", "error": None}
        self.assertEqual(ScriptedAgent().run("Look.", env), [None, None, NOTICE])
