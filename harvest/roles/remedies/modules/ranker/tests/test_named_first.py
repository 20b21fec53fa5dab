import unittest
from dataclasses import asdict
from unittest import mock

import agent
from options import Element

LAMP = Element("link", "Lamp", 50, 0, 40, 20)
HELP = Element("link", "Help", 50, 60, 40, 20)
OFFERS = Element("tab", "Offers", 50, 30, 40, 20)
FIND = Element("textbox", "Find", 50, 90, 40, 20)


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


class NamedFirstTest(unittest.TestCase):
    def test_clicks_the_quoted_name(self):
        self.assertEqual(play('Open "Lamp".', [[HELP, LAMP]], "Help"), ['click the "Lamp" link'])

    def test_looks_behind_a_tab_if_the_name_does_not_show(self):
        self.assertEqual(play('Open "Lamp".', [[HELP, OFFERS]], "Help"), ['click the "Offers" tab'])

    def test_leaves_a_text_to_type_alone(self):
        said = play('Look up "Lamp".', [[OFFERS, LAMP, FIND]], "type")
        self.assertEqual(said, ['type "Lamp" into the "Find" textbox'])
