import unittest
from dataclasses import asdict, replace
from unittest import mock

import agent
from options import Element

FIELD = Element("textbox", "", 50, 0, 40, 20)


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


class ControlNamesTest(unittest.TestCase):
    def test_names_a_field_after_the_text_to_its_left(self):
        label = Element("text", "Age", 0, 0, 40, 20, interactive=False)
        self.assertEqual(play("Go on.", [[label, FIELD]]), ['click the "Age" textbox'])

    def test_numbers_fields_with_no_text_near_them(self):
        self.assertEqual(play("Go on.", [[FIELD, replace(FIELD, y=90)]], "2nd"), ['click the "2nd" textbox'])
