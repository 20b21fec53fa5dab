import unittest
from dataclasses import asdict
from unittest import mock

import agent
from options import Element

NEXT = Element("button", "Next", 50, 0, 40, 20)
DELETE = Element("button", "Delete account", 50, 30, 40, 20)
HELP = Element("link", "Help", 50, 60, 40, 20)


def play(instruction, screens, *favourites):
    """What the agent says on each screen, with a model that slightly prefers its favourites, in order."""

    def rerank(query, documents):
        return [sum(0.5**n for n, words in enumerate(favourites) if words in text) for text in documents]

    subject = agent.Agent()
    subject.reset()
    # Screens with the same elements look the same.
    seen = [{"screenshot": repr(each).encode(), "elements": [asdict(e) for e in each]} for each in screens]
    with mock.patch.object(agent, "rerank", rerank):
        return [subject.predict(instruction, obs)[0] for obs in seen]


class DeadEndsTest(unittest.TestCase):
    def test_moves_on_from_an_action_that_changed_nothing(self):
        self.assertIn('click the "Help" link', play("Leaf through.", [[NEXT, HELP]] * 3, "Next"))

    def test_repeats_an_action_that_changed_the_screen(self):
        screens = [[HELP, NEXT], [NEXT, HELP]]
        self.assertEqual(play("Leaf through.", screens, "Next"), ['click the "Next" button'] * 2)

    def test_does_not_fall_back_on_a_destructive_button(self):
        self.assertNotIn(
            'click the "Delete account" button', play("Leaf through.", [[DELETE, NEXT]] * 4, "Next")
        )
