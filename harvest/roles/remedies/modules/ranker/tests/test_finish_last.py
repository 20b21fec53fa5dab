import unittest
from dataclasses import asdict, replace
from unittest import mock

import agent
from options import Element

COLOUR = Element("textbox", "Colour", 50, 0, 40, 20)
SHAPE = Element("textbox", "Shape", 50, 30, 40, 20)
SAVE = Element("button", "Save", 50, 60, 40, 20)
TEA = Element("checkbox", "Tea", 50, 90, 40, 20)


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


class FinishLastTest(unittest.TestCase):
    def test_ticks_a_named_box_before_saving(self):
        screens = [[TEA, SAVE], [replace(TEA, checked=True), SAVE]]
        self.assertEqual(
            play("Order Tea.", screens, "Save"), ['click the "Tea" checkbox', 'click the "Save" button']
        )

    def test_types_a_waiting_text_before_saving(self):
        said = play('Make it "red".', [[COLOUR, SAVE]], "Save")
        self.assertEqual(said, ['type "red" into the "Colour" textbox'])

    def test_changes_a_prefilled_field_and_leaves_an_empty_one(self):
        screens = [[replace(COLOUR, value=value), SHAPE, SAVE] for value in ("blue", "red")]
        self.assertEqual(
            play('Make it "red".', screens[:1], 'into the "Colour"'), ['type "red" into the "Colour" textbox']
        )
        self.assertEqual(play('Make it "red".', screens[1:], "Save"), ['click the "Save" button'])

    def test_unticks_a_box_when_asked_to(self):
        self.assertEqual(
            play("Untick Tea.", [[SAVE, replace(TEA, checked=True)]], "Tea"), ['click the "Tea" checkbox']
        )

    def test_leaves_a_button_outside_the_form_to_the_model(self):
        screen = [COLOUR, SAVE, replace(SAVE, name="Archive", y=120)]
        self.assertEqual(play('Archive "Lamp".', [screen], "Archive"), ['click the "Archive" button'])
