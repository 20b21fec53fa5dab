import unittest
from dataclasses import asdict, replace
from unittest import mock

import agent
from options import Element

NEXT = Element("button", "Next", 50, 0, 40, 20)
DELETE = Element("button", "Delete account", 50, 30, 40, 20)
HELP = Element("link", "Help", 50, 60, 40, 20)
LAMP = Element("switch", "Lamp", 50, 90, 40, 20)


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


class UntriedFirstTest(unittest.TestCase):
    def test_does_not_undo_its_own_click(self):
        screens = [[LAMP, NEXT], [replace(LAMP, checked=True), NEXT]]
        self.assertEqual(
            play("Light it.", screens, "Lamp"), ['click the "Lamp" switch', 'click the "Next" button']
        )

    def test_repeats_a_button_that_leads_to_new_screens(self):
        screens = [[HELP, NEXT, Element("text", f"Page {n}", 0, 200, 40, 20, False)] for n in range(3)]
        self.assertEqual(play("Leaf through.", screens, "Next"), ['click the "Next" button'] * 3)

    def test_does_not_fall_back_on_a_destructive_button(self):
        self.assertNotIn(
            'click the "Delete account" button', play("Leaf through.", [[DELETE, NEXT]] * 4, "Next")
        )

    def test_presses_a_destructive_button_that_is_asked_for(self):
        screens = [[LAMP], [HELP, DELETE, LAMP]]
        self.assertEqual(play("Delete it.", screens, "Delete")[-1], 'click the "Delete account" button')
