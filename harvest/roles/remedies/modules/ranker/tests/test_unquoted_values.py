import unittest
from dataclasses import asdict, replace
from unittest import mock

import agent
from options import Element

FIND = Element("textbox", "Find", 50, 0, 40, 20)
SIZE = Element("combobox", "Size", 50, 30, 40, 20)
ARCHIVE = Element("button", "Archive", 50, 60, 40, 20)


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


class UnquotedValuesTest(unittest.TestCase):
    def test_enters_a_value_once(self):
        screens = [[FIND, ARCHIVE], [replace(FIND, value="Lamp"), ARCHIVE]]
        said = play("Enter Lamp there.", screens, "Archive")
        self.assertEqual(said, ['type "Lamp" into the "Find" textbox', 'click the "Archive" button'])

    def test_picks_from_a_list_and_types_into_no_field(self):
        said = play("Choose size 42.", [[FIND, SIZE, ARCHIVE]], "Find")
        self.assertEqual(said, ['type "42\n" into the "Size" combobox'])

    def test_enters_nothing_unless_asked_to(self):
        said = play("Archive the note by Bo.", [[FIND, SIZE, ARCHIVE]], "Archive")
        self.assertEqual(said, ['click the "Archive" button'])
