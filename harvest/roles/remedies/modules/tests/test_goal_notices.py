import unittest

from goal_notices import REPEATED, with_goal_notices


@with_goal_notices
class EchoAgent:
    def get_action(self, obs):
        return obs["goal"]


def observation(action, error=""):
    return {
        "goal": "Look.",
        "screenshot": memoryview(b"same"),
        "last_action": action,
        "last_action_error": error,
    }


class GoalNoticesTest(unittest.TestCase):
    def test_notes_a_repeat_on_the_same_page(self):
        subject = EchoAgent()
        goals = [subject.get_action(observation(action)) for action in ("", "click('1')", "click('1')")]
        self.assertEqual(goals, ["Look.", "Look.", f"Look.\n\n{REPEATED}"])

    def test_gives_the_first_line_of_an_error(self):
        goal = EchoAgent().get_action(observation("click('1')", "No such element.\nCall log"))
        self.assertEqual(goal, "Look.\n\nYour last action failed: No such element.")
