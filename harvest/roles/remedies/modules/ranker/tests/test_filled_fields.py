import unittest
from dataclasses import asdict, replace
from unittest import mock

import agent
from options import Element

COLOUR = Element("textbox", "Colour", 50, 0, 40, 20)
SHAPE = Element("textbox", "Shape", 50, 30, 40, 20)
SAVE = Element("button", "Save", 50, 60, 40, 20)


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


class FilledFieldsTest(unittest.TestCase):
    def test_types_into_a_field_once(self):
        screens = [[COLOUR, SAVE], [replace(COLOUR, value="red"), SAVE]]
        self.assertEqual(play('Make it "red".', screens, "type", "Colour")[-1], 'click the "Save" button')

    def test_types_into_a_field_that_came_prefilled(self):
        screen = [SAVE, replace(COLOUR, value="blue")]
        self.assertEqual(play('Make it "red".', [screen], "type"), ['type "red" into the "Colour" textbox'])

    def test_pairs_texts_with_fields_in_the_order_of_the_instruction(self):
        said = play('Use the shape "round" and the colour "red".', [[COLOUR, SHAPE]], '"round"')
        self.assertEqual(said, ['type "round" into the "Shape" textbox'])

    def test_leaves_the_pairing_to_the_model_if_the_fields_are_not_named(self):
        said = play('Make it "round" and "red".', [[COLOUR, SHAPE]], '"round" into the "Shape"')
        self.assertEqual(said, ['type "round" into the "Shape" textbox'])
