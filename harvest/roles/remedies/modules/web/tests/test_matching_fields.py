import unittest
from unittest import mock

import agent


def play(instruction, pages, *favourites):
    """What the agent says on each page, with a model that slightly prefers its favourites, in order."""

    def rerank(query, documents):
        return [sum(0.5**n for n, words in enumerate(favourites) if words in text) for text in documents]

    subject = agent.Agent()
    subject.reset()
    with mock.patch.object(agent, "rerank", rerank):
        return [subject.predict(instruction, observation(page))[0] for page in pages]


def observation(page):
    elements = [
        {"role": role, "name": name, "value": "", "interactive": role != "text", "y": 20 * row}
        for row, (role, name) in enumerate(page)
    ]
    ids = [str(row) for row in range(len(page))]
    return {"url": "http://shop.example/", "elements": elements, "element_ids": ids}


class MatchingFieldsTest(unittest.TestCase):
    def test_types_each_value_into_the_field_that_is_named_for_it(self):
        page = [("textbox", "Colour"), ("textbox", "Shape"), ("button", "Save")]
        said = play('Use the shape "round" and the colour "red".', [page, page], '"round" into the "Colour"')
        self.assertCountEqual(
            said, ['type "round" into the "Shape" field', 'type "red" into the "Colour" field']
        )

    def test_reads_a_label_that_follows_its_value(self):
        page = [("textbox", "Colour"), ("textbox", "Shape"), ("button", "Save")]
        said = play('Use "round" as the shape and "red" as the colour.', [page], '"red"', "Shape")
        self.assertEqual(said, ['type "red" into the "Colour" field'])

    def test_finds_a_value_that_is_also_part_of_a_later_word(self):
        page = [("textbox", "Shape"), ("textbox", "Colour"), ("button", "Save")]
        said = play('Make the colour "red", as preferred.', [page], "Shape")
        self.assertEqual(said, ['type "red" into the "Colour" field'])

    def test_keeps_a_value_out_of_an_unrelated_form(self):
        page = [("textbox", "Coupon"), ("button", "Redeem"), ("link", "Profile")]
        said = play('Add "Bo" to your profile.', [page], "Coupon", "Profile")
        self.assertEqual(said, ['click the "Profile" link'])

    def test_uses_a_field_whose_button_is_named(self):
        page = [("link", "Lamps"), ("textbox", "q"), ("button", "Search")]
        self.assertEqual(play('Search lamps for "red".', [page], "type"), ['type "red" into the "q" field'])

    def test_uses_a_field_of_another_name_when_nothing_else_is_named(self):
        page = [("textbox", "Hue"), ("button", "Save"), ("button", "Delete")]
        self.assertEqual(play('Make the colour "red".', [page], "type"), ['type "red" into the "Hue" field'])

    def test_does_not_take_the_name_of_a_record_for_its_new_value(self):
        page = [("textbox", "Email"), ("button", "Save")]
        said = play('Change the email of user "bob" to "b@x.org".', [page], '"bob"')
        self.assertEqual(said, ['type "b@x.org" into the "Email" field'])

    def test_does_not_favour_writing_when_no_edit_is_asked_for(self):
        page = [("textbox", "Title"), ("button", "Save"), ("button", "Close")]
        said = play('Close the issue with the title "Lamp".', [page], "Close")
        self.assertEqual(said, ['click the "Close" button'])
